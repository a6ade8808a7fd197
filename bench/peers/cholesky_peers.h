// They factor the lower triangle of a matrix that is stored by columns, which is fastest.
#pragma once

#include <cstdint>
#include <memory>

#include "bench/harness/settings.h"
#include "bench/work/factorization.h"

namespace stfd::bench {

enum class CholeskyPeer : uint8_t { kCusolver, kCudastfStream, kCudastfGraph };

// cuSOLVER takes the whole matrix at once, whatever the tile.
std::unique_ptr<Factorization> MakeCholeskyPeer(CholeskyPeer peer, const Tiling& tiling);

}  // namespace stfd::bench
