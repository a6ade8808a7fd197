#include "daemon/ops/algorithms/precompiled.h"

#include <charconv>
#include <cstddef>

namespace stfd {
namespace algorithms {

// For each image: its compute capability, the length of its source and its own length, a line each;
// then the source and the cubin. The build defines it.
std::string_view PrecompiledRecords();

}  // namespace algorithms

namespace {

std::string_view Take(std::string_view& records, size_t bytes) {
  const std::string_view taken = records.substr(0, bytes);
  records.remove_prefix(taken.size());
  return taken;
}

size_t TakeNumber(std::string_view& records) {
  const std::string_view line = Take(records, records.find('\n') + 1);
  size_t number = 0;
  std::from_chars(line.data(), line.data() + line.size(), number);
  return number;
}

}  // namespace

std::optional<std::string_view> PrecompiledImage(std::string_view source,
                                                 uint32_t compute_capability) {
  for (std::string_view records = algorithms::PrecompiledRecords(); !records.empty();) {
    const size_t built_for = TakeNumber(records);
    const size_t source_bytes = TakeNumber(records);
    const size_t cubin_bytes = TakeNumber(records);
    const bool same_source = Take(records, source_bytes) == source;
    const std::string_view cubin = Take(records, cubin_bytes);
    // A cubin also runs on the later GPUs of its major version.
    if (same_source && built_for / 10 == compute_capability / 10 &&
        built_for <= compute_capability) {
      return cubin;
    }
  }
  return std::nullopt;
}

}  // namespace stfd
