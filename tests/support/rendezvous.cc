#include "tests/support/rendezvous.h"

#include <algorithm>
#include <atomic>

#include "tests/support/checks.h"

namespace stfd::test {
namespace {

// The host counts rounds, so that a busy machine does not use up its patience.
constexpr char kSource[] = R"(
  volatile int32_t* mine = &seat(0);
  mine[0] = 1;
#ifdef __CUDACC_RTC__
  for (const int64_t start = clock64(); clock64() - start < 4000000000 * stretch && !mine[distance];) {}
#else
  for (int64_t round = 0; round < 10000000000 * stretch && !mine[distance]; ++round) {}
#endif
  mine[1] = mine[distance];
)";

}  // namespace

TaskRef Rendezvous::Add(Client& client, Graph& graph, int seat, int awaited,
                        const std::optional<Use>& held) {
  const auto [entry, is_new] = lent_.try_emplace(client.id());
  Array<int32_t>& words = entry->second;
  if (is_new) words = memory_.Lend(client, 0, std::ssize(memory_.words()));
  const int first = seat * kSeatWords;
  return graph.parallel_for({1}, kSource,
                            {{"seat", rw(words.slice(first, first + 2))},
                             {"distance", (awaited - seat) * kSeatWords},
                             {"stretch", stretch_},
                             {"held", held.value_or(rw(words.slice(0, 0)))}});
}

void Rendezvous::Open() { std::atomic_ref(Word(kTest, 0)) = 1; }

bool Rendezvous::Arrives(int seat) const {
  return Eventually([&] { return std::atomic_ref(Word(seat, 0)) != 0; });
}

bool Rendezvous::Met(int seat) const { return std::atomic_ref(Word(seat, 1)) != 0; }

void Rendezvous::Reset() { std::ranges::fill(memory_.words(), 0); }

}  // namespace stfd::test
