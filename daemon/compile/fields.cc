#include "daemon/compile/fields.h"

#include <cstdint>
#include <cstring>

namespace stfd {

std::string PackFields(const Fields& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    const uint64_t size = field.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(field);
  }
  return bytes;
}

std::optional<Fields> UnpackFields(std::string_view bytes) {
  Fields fields;
  while (!bytes.empty()) {
    uint64_t size = 0;
    if (bytes.size() < sizeof(size)) return std::nullopt;
    std::memcpy(&size, bytes.data(), sizeof(size));
    bytes.remove_prefix(sizeof(size));
    if (bytes.size() < size) return std::nullopt;
    fields.emplace_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return fields;
}

}  // namespace stfd
