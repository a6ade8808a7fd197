#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "stfd/stfd.h"
#include "tests/conformance/library/case.h"
#include "tests/conformance/library/tensor.h"

namespace stfd::test {

using Views = std::vector<AnyView>;
using Home = std::variant<Accessibility, Device>;

// Such as "sort: int8[5] dense, int8[5] strided".
std::string Describe(const Case& test);

// Buffers of the daemon's, and what each of their elements should hold.
class Mirror {
 public:
  explicit Mirror(Client& client) : client_(client) {}

  // Each array gets a buffer of its own.
  AnyView Upload(const Tensor& tensor, Layout layout = Layout::kDense,
                 const Home& home = Accessibility::kDevice);
  Views Upload(const Case& test, const Home& home = Accessibility::kDevice);

  // Changes an uploaded array, and what is expected of it.
  void Overwrite(const AnyView& view, const Reals& values);

  // These change only what is expected. The views may be any parts of uploaded ones.
  Tensor Read(const AnyView& view) const;
  void Write(const AnyView& view, const Reals& values);
  void Copy(const AnyView& from, const AnyView& to);
  void Apply(const Task& task, const Views& views);

  // Reads all buffers back, inputs and guards too. Throws with the first wrong element of each.
  void Verify(const std::string& when = "") const;

 private:
  struct Memory {
    Buffer buffer;
    AnyView view;
    size_t number = 0;  // In the order of uploading.
    Reals expected;
    std::optional<Real> tolerance;
  };

  static std::string Difference(const Memory& memory);

  Client& client_;
  std::map<uint64_t, Memory> memories_;  // By buffer.
};

}  // namespace stfd::test
