// Serves the peers that link cuBLAS and cuSOLVER. Their names are cusolver/ORDER/TILE,
// cudastf-stream/ORDER/TILE, cudastf-graph/ORDER/TILE and mlp/BITS/LARGEST_BATCH.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>

#include "bench/harness/remote.h"
#include "bench/peers/captured_mlp.h"
#include "bench/peers/cholesky_peers.h"

namespace stfd::bench {
namespace {

std::unique_ptr<Contender> MakeLibraryPeer(const std::string& name) {
  std::string spaced = name;
  std::ranges::replace(spaced, '/', ' ');
  std::string kind;
  int64_t first = 0;
  int64_t second = 0;
  if (std::istringstream(spaced) >> kind >> first >> second && first > 0 && second > 0) {
    const Tiling tiling = {first, second};
    if (kind == "cusolver") return MakeCholeskyPeer(CholeskyPeer::kCusolver, tiling);
    if (kind == "cudastf-stream") return MakeCholeskyPeer(CholeskyPeer::kCudastfStream, tiling);
    if (kind == "cudastf-graph") return MakeCholeskyPeer(CholeskyPeer::kCudastfGraph, tiling);
    if (kind == "mlp")
      return MakeCapturedMlp(first == 16 ? DataType::kFloat16 : DataType::kFloat32, second);
  }
  throw std::invalid_argument("no peer is named " + name);
}

}  // namespace
}  // namespace stfd::bench

int main() { stfd::bench::ServeRunners(stfd::bench::MakeLibraryPeer); }
