#include "bench/clients/keepsakes.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace stfd::bench {

Keepsakes::Keepsakes(const std::string& socket) : client_({.socket = socket}) {
  constexpr int64_t kInSlab = 1000;
  constexpr int64_t kOnItsOwn = 300'000;  // Over 1 MiB.
  const auto keep = [this](const char* kind, Array<uint32_t> array) {
    Renew(kept_.emplace_back(Kept{kind, std::move(array)}));
  };
  keep("small", client_.zeros<uint32_t>({kInSlab}));
  keep("large", client_.zeros<uint32_t>({kOnItsOwn}));
  keep("mapped", client_.host_array<uint32_t>({kInSlab}));
  keep("named", client_.named<uint32_t>("keepsake", {kInSlab}));
  keep("sealed", client_.zeros<uint32_t>({kOnItsOwn}));
  kept_.back().array.seal();
  if (client_.backend() == "cuda") {
    lent_ = CopyToDevice(std::vector<uint32_t>(kInSlab));
    keep("borrowed", client_.borrow(lent_->get(), {kInSlab}));
  }
}

void Keepsakes::Renew(Kept& kept) {
  kept.contents.resize(kept.array.size());
  std::ranges::generate(kept.contents, std::ref(random_));
  if (kept.array.buffer().data() != nullptr) {
    std::ranges::copy(kept.contents, kept.array.span().begin());
  } else {
    kept.array.write(kept.contents);
  }
}

std::vector<std::string> Keepsakes::FindLost() {
  std::vector<std::string> lost;
  for (Kept& kept : kept_) {
    try {
      const bool same = kept.array.to_vector() == kept.contents;
      if (!kept.array.buffer().sealed()) Renew(kept);
      if (!same) lost.push_back("the " + kept.kind + " buffer has other contents");
    } catch (const Error& error) {
      lost.push_back("the " + kept.kind + " buffer: " + error.what());
    }
  }
  return lost;
}

}  // namespace stfd::bench
