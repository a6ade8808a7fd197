// Shows a launch's Plan to people.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/base/clock.h"
#include "daemon/engine/graph_instance.h"

namespace stfd {

// One line: the task's label, or else its kind and index, and what part of its work the node is.
std::string NameOfStep(const BoundGraph& graph, const Step& step);

// In Graphviz's DOT language. `times` goes by node, or is empty.
absl::StatusOr<std::string> Draw(const BoundGraph& graph, std::span<const Duration> times);

}  // namespace stfd
