// Runs the inputs that the fuzzers have kept. `./dev fuzz NAME` saves one that aborts as a file.
#include <filesystem>
#include <string>

#include "daemon/compile/fields.h"
#include "daemon/compile/files.h"
#include "gmock/gmock.h"
#include "tests/fuzz/fuzzers.h"

namespace stfd::fuzz {
namespace {

using testing::IsSupersetOf;

Stages Replay(const std::string& name, void (*fuzzer)(std::string_view, Stages&)) {
  constexpr size_t kMaxBytes = 1 << 20;
  const std::filesystem::path folder = "tests/fuzz";
  Fields inputs = UnpackFields(ReadFile(folder / "corpus" / (name + ".inputs"), kMaxBytes)).value();
  if (const auto regressions = folder / "regressions" / name; exists(regressions)) {
    for (const auto& file : std::filesystem::directory_iterator(regressions))
      inputs.push_back(ReadFile(file, kMaxBytes));
  }
  Stages reached;
  for (const std::string& input : inputs) fuzzer(input, reached);
  return reached;
}

TEST(FuzzReplay, Graph) {
  EXPECT_THAT(Replay("graph", FuzzGraph),
              IsSupersetOf({"malformed", "past a limit", "refused", "inlined", "lowered", "fused",
                            "expanded", "transfers", "loops", "algorithms", "linear algebra"}));
}

TEST(FuzzReplay, Ring) {
  EXPECT_THAT(Replay("ring", FuzzRing), IsSupersetOf({"broken ring", "wrapped record", "bad record",
                                                      "bindings", "fences", "deadline"}));
}

TEST(FuzzReplay, Socket) {
  EXPECT_THAT(Replay("socket", FuzzSocket),
              IsSupersetOf({"no request", "denied", "deposited", "full", "user at the limit",
                            "redeemed", "no ticket"}));
}

TEST(FuzzReplay, Module) {
  EXPECT_THAT(Replay("module", FuzzModule),
              IsSupersetOf({"cubin", "fatbin", "stored code", "source with a header", "include",
                            "error in a template"}));
}

}  // namespace
}  // namespace stfd::fuzz
