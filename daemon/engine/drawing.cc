#include "daemon/engine/drawing.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/stf/copies.h"

namespace stfd {
namespace {

using absl::StrAppend;
using absl::StrCat;

// A DOT string of these lines, in which no character has a meaning.
std::string Label(const std::vector<std::string>& lines) {
  std::string text = "\"";
  for (const std::string& line : lines) {
    if (&line != &lines.front()) text += "\\n";
    for (const char c : ValidUtf8(line, 4 * limits::kNameBytes)) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, absl::ascii_iscntrl(c) ? ' ' : c);
    }
  }
  return text + "\"";
}

absl::Status CheckSize(size_t bytes) {
  return CheckLimit("bytes in a drawing", bytes, limits::kDrawingBytes);
}

std::string BytesText(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  auto value = static_cast<double>(bytes);
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

std::string TimeText(Duration time) {
  const double microseconds = static_cast<double>(Nanoseconds(time)) / 1e3;
  return microseconds < 1e3 ? absl::StrFormat("%.1f us", microseconds)
                            : absl::StrFormat("%.2f ms", microseconds / 1e3);
}

std::string PlaceText(Place place) { return place == kHost ? "host" : DescribePlace(place); }

std::string ModeText(Access access) {
  return access == Access::kRead ? "read" : access == Access::kWrite ? "write" : "rw";
}

std::string NameOfOneTask(const BoundGraph& graph, uint32_t task) {
  if (const auto label = graph.labels->tasks().find(task); label != graph.labels->tasks().end()) {
    return label->second;
  }
  constexpr std::array kKinds = {"map",  "parallel_for", "kernel", "copy",
                                 "fill", "repeat",       "while"};
  const Operation& operation = graph.program().OperationOf(task);
  const std::string kind = operation.kind == OpKind::kKernel
                               ? operation.kernel.substr(0, limits::kNameBytes)
                           : operation.IsLibrary() ? std::string(NameOf(operation.routine.kind))
                                                   : kKinds[static_cast<size_t>(operation.kind)];
  return StrCat(kind, " (task ", task, ")");
}

std::string NameOfTask(const BoundGraph& graph, uint32_t task) {
  const LinkedProgram& planned = graph.planned();
  const auto fused = planned.fused.find(task);
  if (fused == planned.fused.end()) return NameOfOneTask(graph, task);
  return StrCat(fused->second.size(),
                planned.OperationOf(task).batch_members > 0 ? " batched" : " fused", " tasks");
}

void Shorten(std::vector<std::string>& lines, size_t most) {
  if (lines.size() <= most) return;
  lines[most - 1] = StrCat("and ", lines.size() - most + 1, " more");
  lines.resize(most);
}

// A copy of an array that a library task cannot use as it lies.
bool IsStaging(const Program& program, const Step& step) {
  return program.OperationOf(step.task).IsLibrary() &&
         (step.form == Form::kCopy || step.form == Form::kStridedCopy);
}

class Drawer {
 public:
  Drawer(const BoundGraph& graph, std::span<const Duration> times)
      : graph_(graph), program_(graph.planned()), plan_(graph.plan()), times_(times) {
    for (const auto& [name, slot] : program_.slot_by_name) slot_names_[slot] = name;
  }

  absl::StatusOr<std::string> Draw() && {
    std::vector<std::string> title = {graph_.labels->graph()};
    if (program_.pruned_tasks > 0) title.push_back(StrCat("pruned tasks: ", program_.pruned_tasks));
    StrAppend(&dot_, "digraph stfd {\n  label=", Label(title),
              "; labelloc=t; fontname=Helvetica;\n"
              "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica, fontsize=10];\n");
    RETURN_IF_ERROR(DrawNodes());
    for (const Plan::Segment& segment : plan_.segments) {
      DrawEdges(segment);
      RETURN_IF_ERROR(CheckSize(dot_.size()));
    }
    DrawStages(0, plan_.stages.size(), "");
    return dot_ + "}\n";
  }

 private:
  // A section, or a loop with its body, as a range of tasks.
  struct Box {
    uint64_t first = 0;
    uint64_t end = 0;
    std::string attributes;
  };
  // A node of the plan, or the head of a driven loop.
  struct Item {
    uint32_t task = 0;
    std::string statement;
  };

  std::string SlotName(uint32_t slot) const {
    if (const auto name = slot_names_.find(slot); name != slot_names_.end()) return name->second;
    const Storage storage = program_.slots[slot].storage;
    return StrCat(storage == Storage::kBound   ? "slot "
                  : storage == Storage::kToken ? "token "
                                               : "temporary ",
                  slot);
  }

  std::vector<std::string> Uses(uint32_t index) const {
    const Task& task = program_.tasks[index];
    const Operation& operation = program_.OperationOf(index);
    const std::vector<Parameter>& parameters = operation.parameters;
    std::vector<std::string> uses;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Parameter& parameter = parameters[i];
      if (parameter.access == Access::kNone) continue;
      const std::string mode = parameter.Reduces()
                                   ? StrCat("reduce(", NameOf(parameter.reduction),
                                            Reads(parameter.access) ? ", accumulate)" : ")")
                                   : ModeText(parameter.access);
      const uint32_t slot = program_.ArgumentsOf(task)[i];
      const bool own_name =
          (operation.HasSource() || operation.IsLoop() || operation.IsLibrary()) &&
          !slot_names_.contains(slot) && !program_.fused.contains(index);
      uses.push_back(StrCat(own_name ? parameter.name : SlotName(slot), ": ", mode));
    }
    for (const TokenUse& use : program_.TokensOf(task))
      uses.push_back(StrCat(SlotName(use.slot), ": ", ModeText(use.access)));
    Shorten(uses, limits::kSourceParameters);
    return uses;
  }

  std::vector<std::string> MembersOf(uint32_t task) const {
    constexpr size_t kMostShown = 16;
    std::vector<std::string> names;
    if (const auto fused = program_.fused.find(task); fused != program_.fused.end()) {
      for (const uint32_t member : fused->second) names.push_back(NameOfOneTask(graph_, member));
    }
    Shorten(names, kMostShown);
    return names;
  }

  std::string LoopHead(uint32_t task, bool driven) const {
    const Operation& operation = program_.OperationOf(task);
    std::vector<std::string> lines = Uses(task);
    lines.insert(lines.begin(), NameOfTask(graph_, task));
    lines.push_back(StrCat(operation.kind == OpKind::kWhile ? "at most " : "",
                           graph_.layout->frame.ValueOf(program_, operation.sizes[0]), " rounds"));
    if (driven) lines.emplace_back("driven by the engine");
    return StrCat("[label=", Label(lines), ", shape=hexagon, style=filled, fillcolor=\"#fff2cc\"]");
  }

  std::string Attributes(uint32_t node) const {
    const Step& step = plan_.nodes[node];
    if (step.form == Form::kLoop) return LoopHead(step.task, /*driven=*/false);
    const std::span<const Operand> operands = OperandsOf(program_, plan_, step);
    std::vector<std::string> lines = {NameOfStep(graph_, step)};
    if (step.inferred) {
      lines = {StrCat("transfer ", SlotName(program_.data_slots[step.detail])),
               BytesText(PackedBytes(operands[1].geometry))};
    } else if (step.form != Form::kCombineKernel && !IsStaging(program_, step)) {
      std::ranges::move(MembersOf(step.task), std::back_inserter(lines));
      std::ranges::move(Uses(step.task), std::back_inserter(lines));
    }
    const bool copies =
        !operands.empty() && (step.form == Form::kCopy || step.form == Form::kStridedCopy);
    if (copies && operands[0].place != operands[1].place) {
      lines.push_back(StrCat(PlaceText(operands[0].place), " to ", PlaceText(operands[1].place)));
    } else if (program_.devices > 1 || plan_.has_host_nodes) {
      lines.push_back(StrCat("on ", PlaceText(step.place)));
    }
    if (!times_.empty()) lines.push_back(TimeText(times_[node]));
    constexpr std::array kDeviceColours = {"#dae8fc", "#d5e8d4", "#e1d5e7", "#ffe6cc"};
    const char* colour = step.inferred         ? "#eeeeee"
                         : step.place == kHost ? "#f8cecc"
                                               : kDeviceColours[step.place % kDeviceColours.size()];
    return StrCat("[label=", Label(lines), step.inferred ? ", style=\"filled,dashed\"" : "",
                  !step.inferred && program_.fused.contains(step.task) ? ", peripheries=2" : "",
                  ", fillcolor=\"", colour, "\"]");
  }

  std::vector<Box> Boxes() const {
    std::vector<Box> boxes;
    for (const v1::Section& section : graph_.labels->sections()) {
      boxes.push_back({section.first_task(), uint64_t{section.first_task()} + section.tasks(),
                       StrCat("label=", Label({section.name()}),
                              "; labeljust=l; style=rounded; color=gray50;")});
    }
    for (const uint32_t task : program_.loops) {
      boxes.push_back({task, task + 1 + program_.tasks[task].body,
                       "label=\"\"; style=dashed; color=\"#b8860b\";"});
    }
    std::ranges::stable_sort(boxes, [](const Box& a, const Box& b) {
      return std::tie(a.first, b.end) < std::tie(b.first, a.end);
    });
    return boxes;
  }

  absl::Status DrawNodes() {
    std::vector<Item> items;
    items.reserve(plan_.nodes.size());
    size_t bytes = 0;
    for (uint32_t node = 0; node < plan_.nodes.size(); ++node) {
      items.push_back({plan_.nodes[node].task, StrCat("n", node, " ", Attributes(node))});
      RETURN_IF_ERROR(CheckSize(bytes += items.back().statement.size()));
    }
    for (uint32_t index = 0; const Plan::Loop& loop : plan_.loops) {
      if (loop.driven)
        items.push_back({loop.task, StrCat("loop", index, " ", LoopHead(loop.task, true))});
      if (loop.driven) RETURN_IF_ERROR(CheckSize(bytes += items.back().statement.size()));
      ++index;
    }
    std::ranges::stable_sort(items, {}, &Item::task);

    const std::vector<Box> boxes = Boxes();
    std::vector<uint64_t> ends;  // Of the boxes that are open.
    const auto line = [&](const std::string& text) {
      StrAppend(&dot_, std::string(2 * ends.size() + 2, ' '), text, "\n");
    };
    const auto close_up_to = [&](uint64_t task) {
      while (!ends.empty() && ends.back() <= task) {
        ends.pop_back();
        line("}");
      }
    };
    for (size_t next = 0; const Item& item : items) {
      close_up_to(item.task);
      for (; next < boxes.size() && boxes[next].first <= item.task; ++next) {
        if (boxes[next].end <= item.task) continue;
        line(StrCat("subgraph cluster_", next, " { ", boxes[next].attributes));
        // A section that starts in a loop and ends after it is cut short.
        ends.push_back(std::min(boxes[next].end, ends.empty() ? boxes[next].end : ends.back()));
      }
      line(item.statement + ";");
      RETURN_IF_ERROR(CheckSize(dot_.size()));
    }
    close_up_to(~uint64_t{0});
    return absl::OkStatus();
  }

  void Edge(std::string_view from, std::string_view to, std::string_view attributes = "") {
    StrAppend(&dot_, "  ", from, " -> ", to, attributes, ";\n");
  }

  // Calls `visit` with the name of each node of one body that has no predecessor, or no successor.
  template <typename Visit>
  void ForEachEnd(const Plan::Segment& segment, uint32_t first, uint32_t end, bool last,
                  Visit visit) const {
    std::vector<bool> followed(end);
    std::vector<uint32_t> siblings;
    for (uint32_t node = first; node < end; node += 1 + BodyOf(segment.first_node + node)) {
      siblings.push_back(node);
      for (const uint16_t from : segment.topology.Predecessors(node)) followed[from] = true;
    }
    for (const uint32_t node : siblings) {
      if (last ? !followed[node] : segment.topology.Predecessors(node).empty())
        visit(StrCat("n", segment.first_node + node));
    }
  }

  uint32_t BodyOf(uint32_t node) const {
    const Step& step = plan_.nodes[node];
    return step.form == Form::kLoop ? plan_.loops[step.detail].body_nodes : 0;
  }

  void DrawEdges(const Plan::Segment& segment) {
    for (uint32_t node = 0; node < segment.topology.nodes(); ++node) {
      const std::string name = StrCat("n", segment.first_node + node);
      for (const uint16_t from : segment.topology.Predecessors(node))
        Edge(StrCat("n", segment.first_node + from), name);
      if (const uint32_t body = BodyOf(segment.first_node + node); body > 0) {
        ForEachEnd(segment, node + 1, node + 1 + body, /*last=*/false,
                   [&](const std::string& root) { Edge(name, root, kOrder); });
      }
    }
  }

  // Stages follow each other as wholes, which a point between them shows.
  void DrawStages(uint32_t first, uint32_t end, std::string before) {
    for (uint32_t at = first; at < end; at += 1 + plan_.stages[at].body) {
      const Plan::Stage& stage = plan_.stages[at];
      if (stage.is_loop) {
        const std::string head = StrCat("loop", stage.index);
        if (!before.empty()) Edge(before, head, kOrder);
        DrawStages(at + 1, at + 1 + stage.body, head);
        before = head;
        continue;
      }
      const Plan::Segment& segment = plan_.segments[stage.index];
      const uint32_t nodes = segment.topology.nodes();
      if (!before.empty())
        ForEachEnd(segment, 0, nodes, /*last=*/false,
                   [&](const std::string& root) { Edge(before, root, kOrder); });
      if (at + 1 == end) break;
      before = StrCat("after", at);
      StrAppend(&dot_, "  ", before, " [shape=point];\n");
      ForEachEnd(segment, 0, nodes, /*last=*/true,
                 [&](const std::string& leaf) { Edge(leaf, before, kOrder); });
    }
  }

  static constexpr std::string_view kOrder = " [style=dotted]";

  const BoundGraph& graph_;
  const LinkedProgram& program_;
  const Plan& plan_;
  std::span<const Duration> times_;
  absl::flat_hash_map<uint32_t, std::string> slot_names_;
  std::string dot_;
};

}  // namespace

std::string NameOfStep(const BoundGraph& graph, const Step& step) {
  std::string task = NameOfTask(graph, step.task);
  if (step.inferred) return "transfer for " + task;
  if (step.form == Form::kCombineKernel) {
    if (graph.planned().fused.contains(step.task)) return "combine a result of " + task;
    return StrCat("combine ", graph.program().OperationOf(step.task).parameters[step.detail].name,
                  " of ", task);
  }
  if (IsStaging(graph.program(), step)) return "copy for " + task;
  if (step.form != Form::kIndexedKernel || step.detail == Step::kNone) return task;
  const std::optional<Rows>& rows = graph.plan().checks[step.detail].rows;
  if (rows) StrAppend(&task, ", from row ", rows->first);
  return task;
}

absl::StatusOr<std::string> Draw(const BoundGraph& graph, std::span<const Duration> times) {
  return Drawer(graph, times).Draw();
}

}  // namespace stfd
