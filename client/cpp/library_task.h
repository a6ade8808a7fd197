#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "client/cpp/graph_builder.h"

namespace stfd::detail {

// Collects one library task. Arguments are added in the order that graph.proto gives for it.
class LibraryTask {
 public:
  explicit LibraryTask(GraphBuilder& builder) : builder_(builder) {}

  v1::Library& library() { return *operation_.mutable_library(); }

  // Returns its element type.
  DataType AddArray(const Operand& operand);
  // Literals get `type`, and so do sizes if that is an integer type. Params and arrays keep theirs.
  void AddNumber(const char* name, const Argument& number, DataType type);
  // These return whether there is one.
  bool AddOptional(const std::optional<Operand>& operand);
  bool AddOptional(const char* name, const std::optional<Argument>& number, DataType type);

  TaskRef Finish() { return builder_.AddTask(std::move(operation_), slots_); }

 private:
  GraphBuilder& builder_;
  v1::Operation operation_;
  std::vector<uint32_t> slots_;
};

}  // namespace stfd::detail
