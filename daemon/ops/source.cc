#include "daemon/ops/source.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "daemon/ir/entries.h"

namespace stfd {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::Substitute;

struct Argument {
  std::string_view name;
  const TypeInfo& info;
  std::string_view type;
  Access access;
  Reduction reduction;
  int rank;

  bool Reduced() const { return reduction != Reduction::kNone; }
};

std::vector<Argument> ArgumentsOf(const Program& program, const Operation& operation,
                                  std::span<const uint32_t> slots) {
  std::vector<Argument> arguments;
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Parameter& parameter = operation.parameters[i];
    const Slot& slot = program.slots[slots[i]];
    DataType type = slot.type;
    // A fill moves bits, so all types of one size share a kernel.
    if (operation.kind == OpKind::kFill) {
      type = slot.bytes == 1   ? DataType::kUint8
             : slot.bytes == 2 ? DataType::kUint16
             : slot.bytes == 4 ? DataType::kUint32
                               : DataType::kUint64;
    }
    arguments.push_back({parameter.name, InfoOf(type), InfoOf(type).spelling, parameter.access,
                         parameter.reduction, slot.rank});
  }
  return arguments;
}

// With more, a point has loads enough, and unrolling would only cost registers.
bool HasFewArrays(const std::vector<Argument>& arguments) {
  return std::ranges::count_if(arguments,
                               [](const Argument& argument) { return argument.rank > 0; }) <= 2;
}

std::string StartOf(const Argument& argument) {
  const TypeInfo& info = argument.info;
  switch (argument.reduction) {
    case Reduction::kProduct:
      return "1";
    case Reduction::kMin:
      return info.floating ? "INFINITY" : StrCat(info.max, "ull");
    case Reduction::kMax:
      return info.floating ? "-INFINITY" : StrCat(info.min + 1, "ll - 1");
    case Reduction::kAnd:
      return "~0ull";
    default:
      return "0";
  }
}

// The type stfd_sumN for each reduced argument, stfd_sums for all together, and the combine entry.
std::string Reductions(const std::vector<Argument>& arguments) {
  constexpr std::array kMerges = {
      "",        "v + o.v", "v * o.v", "o.v < v || v != v ? o.v : v", "o.v > v || v != v ? o.v : v",
      "v & o.v", "v | o.v", "v ^ o.v"};
  std::string types, fields, merges, saves, combines;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    if (!argument.Reduced()) continue;
    StrAppend(&types, Substitute("struct stfd_sum$0 { typedef stfd::value<$1> V; V v = (V)($2);"
                                 " void merge(const stfd_sum$0& o) { v = (V)($3); } };\n",
                                 i, argument.type, StartOf(argument),
                                 kMerges[static_cast<size_t>(argument.reduction)]));
    StrAppend(&fields, Substitute(" stfd_sum$0 r$0;", i));
    StrAppend(&merges, Substitute(" r$0.merge(o.r$0);", i));
    StrAppend(&saves, Substitute(" *(stfd_sum$0::V*)(p.a$0 + block) = r$0.v;", i));
    StrAppend(&combines, Substitute(" if (p.argument == $0) stfd::combine<$1, stfd_sum$0>(p);", i,
                                    argument.type));
  }
  StrAppend(&types,
            Substitute("struct stfd_sums { static constexpr bool any = $0;$1"
                       " void merge(const stfd_sums& o) {$2 }"
                       " template <class P> void save(const P& p, int block) const {$3 } };\n",
                       !fields.empty(), fields, merges, saves));
  if (fields.empty()) return types;
  return StrCat(
      types, Substitute("STFD_ENTRY($0, stfd::combine_params) {$1 }\n", kCombineEntry, combines));
}

// The text around one call of the client's source, collected argument by argument.
struct Call {
  std::string fields;  // Of the entry's parameters.
  std::string before;
  std::string after;
  std::vector<std::string> values;

  // Each element or point starts afresh, so that `s = x` and `s += x` both contribute x.
  void AddReduced(size_t i) {
    StrAppend(&fields, Substitute(" uint64_t* a$0;", i));
    StrAppend(&before, Substitute(" stfd_sum$0 r$0;", i));
    StrAppend(&after, Substitute(" sums.r$0.merge(r$0);", i));
    values.push_back(Substitute("r$0.v", i));
  }
  std::string Text() const {
    return StrCat(before, " stfd_task::stfd_body(", absl::StrJoin(values, ", "), ");", after);
  }
};

// The client's text comes last, so that nothing it leaves open or defines can change our code.
std::string Assemble(const std::vector<Argument>& arguments,
                     const std::vector<std::string>& parameters, std::string_view entries,
                     std::string_view body) {
  const std::string signature =
      StrCat("static inline void stfd_body(", absl::StrJoin(parameters, ", "), ")");
  return StrCat("namespace stfd_task { ", signature, "; }\n", Reductions(arguments), entries,
                "namespace stfd_task { ", signature, " {\n#line 1 \"source\"\n", body, "\n;}}\n");
}

// `capacity` is 0, or else that of a flat entry for a batch.
std::string ElementwiseEntry(const std::vector<Argument>& arguments, int rank, bool indexed,
                             uint32_t elements_at_once, uint32_t capacity = 0) {
  const bool strided = indexed && rank > 0;
  Call call{.fields = strided ? Substitute(" int64_t extent[$0];", rank) : ""};
  std::string variables, loads;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    if (argument.Reduced()) {
      // Or a product would join the sum in one rounding, but not after other tasks have been fused.
      StrAppend(&call.after, Substitute(" r$0.v = stfd::opaque(r$0.v);", i));
      call.AddReduced(i);
      continue;
    }
    std::string element = Substitute("p.a$0", i);
    if (argument.access == Access::kNone) {
      StrAppend(&call.fields, Substitute(" alignas(8) $0 a$1;", argument.type, i));
    } else {
      StrAppend(&call.fields, Substitute(" alignas(8) $0* a$1;", argument.type, i));
      if (argument.rank == 0) {
        element += "[0]";
      } else if (strided) {
        StrAppend(&call.fields, Substitute(" int64_t s$0[$1];", i, rank));
        element += Substitute("[point.offset(p.s$0)]", i);
      } else {
        element += "[at]";
      }
    }
    // The compiler drops the load of an element that the source always assigns.
    StrAppend(&variables, Substitute(" stfd::value<$0> v$1;", argument.type, i));
    StrAppend(&loads, Substitute(" v$0 = $1;", i, element));
    if (Writes(argument.access)) StrAppend(&call.after, Substitute(" $0 = v$1;", element, i));
    call.values.push_back(StrCat("v", i));
  }
  if (indexed) {
    return Substitute(
        "struct $0_params { int64_t count;$1 };\n"
        "STFD_ENTRY($0, $0_params) { stfd::sweep<stfd_sums, $6>(p, [&](int64_t at, stfd_sums& "
        "sums) {"
        "$2$3$4$5 }); }\n",
        kIndexedEntry, call.fields,
        strided ? Substitute(" stfd::point<$0> point(at, p.extent);", rank) : "", variables, loads,
        call.Text(), HasFewArrays(arguments));
  }
  const std::string types = Substitute(
      "struct $0_params { int64_t count;$1 };\n"
      "struct stfd_item {$2 void load(const $0_params& p, int64_t at) {$3 }"
      " void run(const $0_params& p, int64_t at, stfd_sums& sums) {$4 } };\n",
      kFlatEntry, call.fields, variables, loads, call.Text());
  if (capacity == 0) {
    return Substitute(
        "$2STFD_ENTRY($0, $0_params) { stfd::sweep_flat<stfd_sums, stfd_item, $1>(p); }\n",
        kFlatEntry, elements_at_once, types);
  }
  return Substitute(
      "$2struct stfd_batch { int64_t members; $0_params of[$1]; };\n"
      "STFD_ENTRY($0, stfd_batch) { stfd::sweep_batch<stfd_sums, stfd_item>(p); }\n",
      kFlatEntry, capacity, types);
}

std::vector<std::string> ElementParameters(const std::vector<Argument>& arguments) {
  std::vector<std::string> parameters;
  parameters.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    parameters.push_back(
        Substitute(Writes(argument.access) ? "stfd::value<$0>& $1" : "const stfd::value<$0> $1",
                   argument.type, argument.name));
  }
  return parameters;
}

std::string Elementwise(const std::vector<Argument>& arguments, int rank, uint32_t elements_at_once,
                        std::string_view body) {
  return Assemble(arguments, ElementParameters(arguments),
                  ElementwiseEntry(arguments, rank, false, elements_at_once) +
                      ElementwiseEntry(arguments, rank, true, elements_at_once),
                  body);
}

std::string ParallelFor(const std::vector<Argument>& arguments, const Operation& operation) {
  const size_t rank = operation.sizes.size() / 2;
  Call call{.before = Substitute(" const int64_t row = p.begin[0] + point.index[0]$0;",
                                 operation.IsSplit() ? " * p.step" : "")};
  std::vector<std::string> parameters;
  for (size_t i = 0; const std::string& name : IndexNames(rank)) {
    parameters.push_back(StrCat("const int64_t ", name));
    const size_t axis = i++ % rank;
    call.values.push_back(axis == 0 ? "row" : Substitute("p.begin[$0] + point.index[$0]", axis));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    if (argument.Reduced()) {
      call.AddReduced(i);
      parameters.push_back(Substitute("stfd::value<$0>& $1", argument.type, argument.name));
      continue;
    }
    const bool written = Writes(argument.access);
    const std::string element =
        Substitute(written ? "$0&" : "const stfd::value<$0>", argument.type);
    std::string field(argument.type);
    std::string parameter = element;
    std::string value = Substitute("p.a$0", i);
    if (argument.rank > 0) {
      const std::string types = Substitute("$0$1, $2, $3", written ? "" : "const ", argument.type,
                                           element, argument.rank);
      field = parameter = StrCat("stfd::array<", types, ">");
      if (const bool own_row = written && operation.IsSplit(); own_row || operation.check_bounds) {
        parameter = Substitute("stfd::guarded<$0, $1, $2, $3>", types, written,
                               operation.check_bounds, own_row);
        value = Substitute("{p.a$0, p.violation, $0, row, point.index[0]}", i);
      }
      parameter = StrCat("const ", parameter, "&");
    } else if (argument.access != Access::kNone) {
      field += "*";
      value += "[0]";
    }
    StrAppend(&call.fields, Substitute(" alignas(8) $0 a$1;", field, i));
    parameters.push_back(StrCat(parameter, " ", argument.name));
    call.values.push_back(value);
  }
  return Assemble(
      arguments, parameters,
      Substitute("struct stfd_params { int64_t count, step; uint64_t* violation;"
                 " int64_t begin[$1], extent[$1];$2 };\n"
                 "STFD_ENTRY($0, stfd_params) {"
                 " stfd::sweep<stfd_sums, $4>(p, [&](int64_t at, stfd_sums& sums) {"
                 " stfd::point<$1> point(at, p.extent);$3 }); }\n",
                 kIndexedEntry, rank, call.fields, call.Text(), HasFewArrays(arguments)),
      operation.source);
}

}  // namespace

std::string GenerateSource(const Program& program, const Operation& operation) {
  const std::vector<Argument> arguments =
      ArgumentsOf(program, operation, program.ArgumentsOf(program.tasks[operation.first_task]));
  if (operation.kind == OpKind::kParallelFor) return ParallelFor(arguments, operation);
  std::string_view body = operation.source;
  if (operation.kind == OpKind::kFill) body = "destination = value";
  return Elementwise(arguments, arguments[LeadingParameter(program, operation)].rank,
                     operation.ElementsAtOnce(), body);
}

std::string GenerateFusedSource(const Program& program, const Operation& operation,
                                std::span<const uint32_t> slots, const FusedEntries& entries) {
  const std::vector<Argument> arguments = ArgumentsOf(program, operation, slots);
  const int rank = std::ranges::max_element(arguments, {}, &Argument::rank)->rank;
  const uint32_t at_once = operation.ElementsAtOnce();
  if (entries.indexed) return Elementwise(arguments, rank, at_once, operation.source);
  return Assemble(arguments, ElementParameters(arguments),
                  ElementwiseEntry(arguments, rank, false, at_once, entries.batch_capacity),
                  operation.source);
}

std::vector<std::string> IndexNames(size_t rank) {
  constexpr std::string_view kLetters = "ijk";
  std::vector<std::string> names;
  names.reserve(rank + kLetters.size());
  for (size_t axis = 0; axis < rank; ++axis) names.push_back(StrCat("i", axis));
  for (const char letter : kLetters.substr(0, rank)) names.emplace_back(1, letter);
  return names;
}

}  // namespace stfd
