#include "daemon/compile/module_store.h"

#include <utility>

#include "daemon/compile/fields.h"

namespace stfd {

std::optional<CompiledCode> ModuleStore::Find(const Digest& key) const {
  Fields fields = UnpackFields(files_.Read(key).value_or("")).value_or(Fields());
  if (fields.size() < 2) return std::nullopt;
  CompiledCode code{.image = std::move(fields[0]), .log = std::move(fields[1])};
  for (size_t i = 2; i + 1 < fields.size(); i += 2) code.symbols[fields[i]] = fields[i + 1];
  files_.MarkUsed(key);
  return code;
}

absl::Status ModuleStore::Put(const Digest& key, const CompiledCode& code) {
  if (!files_.keeps_any()) return absl::OkStatus();
  Fields fields = {code.image, code.log};
  for (const auto& [expression, symbol] : code.symbols)
    fields.insert(fields.end(), {expression, symbol});
  return files_.Put(key, PackFields(fields));
}

}  // namespace stfd
