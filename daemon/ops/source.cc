#include "daemon/ops/source.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "daemon/ir/node.h"

namespace stfd {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::Substitute;

struct Argument {
  std::string_view name;
  std::string_view type;
  Access access;
  int rank;
};

std::vector<Argument> ArgumentsOf(const Program& program, const Operation& operation) {
  // Copies and fills move bits, so all types of one size share a kernel.
  const bool by_size = operation.kind == OpKind::kCopy || operation.kind == OpKind::kFill;
  std::vector<Argument> arguments;
  for (size_t i = 0; i < operation.parameters.size(); ++i) {
    const Slot& slot = program.ParameterSlot(operation, i);
    DataType type = slot.type;
    if (by_size) {
      type = slot.bytes == 1   ? DataType::kUint8
             : slot.bytes == 2 ? DataType::kUint16
             : slot.bytes == 4 ? DataType::kUint32
                               : DataType::kUint64;
    }
    arguments.push_back({operation.parameters[i].name, InfoOf(type).spelling,
                         operation.parameters[i].access, slot.rank});
  }
  return arguments;
}

// The client's text comes last, so that nothing it leaves open or defines can change our code.
std::string Assemble(const std::vector<std::string>& parameters, std::string_view entries,
                     std::string_view body) {
  const std::string signature =
      StrCat("static inline void stfd_body(", absl::StrJoin(parameters, ", "), ")");
  return StrCat("namespace stfd_task { ", signature, "; }\n", entries, "namespace stfd_task { ",
                signature, " {\n#line 1 \"source\"\n", body, "\n;}}\n");
}

std::string ElementwiseEntry(const std::vector<Argument>& arguments, int rank, bool indexed) {
  const bool strided = indexed && rank > 0;
  std::string fields = strided ? Substitute(" int64_t extent[$0];", rank) : "";
  std::string loads = strided ? Substitute(" stfd::point<$0> point(at, p.extent);", rank) : "";
  std::string stores;
  std::vector<std::string> values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    std::string element = Substitute("p.a$0", i);
    if (argument.access == Access::kNone) {
      StrAppend(&fields, Substitute(" alignas(8) $0 a$1;", argument.type, i));
    } else {
      StrAppend(&fields, Substitute(" alignas(8) $0* a$1;", argument.type, i));
      if (argument.rank == 0) {
        element += "[0]";
      } else if (strided) {
        StrAppend(&fields, Substitute(" int64_t s$0[$1];", i, rank));
        element += Substitute("[point.offset(p.s$0)]", i);
      } else {
        element += "[at]";
      }
    }
    // The compiler drops the load of an element that the source always assigns.
    StrAppend(&loads, Substitute(" stfd::value<$0> v$1 = $2;", argument.type, i, element));
    if (Writes(argument.access)) StrAppend(&stores, Substitute(" $0 = v$1;", element, i));
    values.push_back(StrCat("v", i));
  }
  return Substitute(
      "struct $0_params { int64_t count;$1 };\n"
      "STFD_ENTRY($0, $0_params) { STFD_FOR_EACH(at) {$2 stfd_task::stfd_body($3);$4 } }\n",
      indexed ? kIndexedEntry : kFlatEntry, fields, loads, absl::StrJoin(values, ", "), stores);
}

std::string Elementwise(const std::vector<Argument>& arguments, int rank, std::string_view body) {
  std::vector<std::string> parameters;
  parameters.reserve(arguments.size());
  for (const Argument& argument : arguments) {
    parameters.push_back(
        Substitute(Writes(argument.access) ? "stfd::value<$0>& $1" : "const stfd::value<$0> $1",
                   argument.type, argument.name));
  }
  return Assemble(
      parameters,
      ElementwiseEntry(arguments, rank, false) + ElementwiseEntry(arguments, rank, true), body);
}

std::string ParallelFor(const std::vector<Argument>& arguments, size_t rank,
                        std::string_view body) {
  std::string fields;
  std::vector<std::string> parameters;
  std::vector<std::string> values;
  for (size_t i = 0; const std::string& name : IndexNames(rank)) {
    parameters.push_back(StrCat("const int64_t ", name));
    values.push_back(Substitute("p.begin[$0] + point.index[$0]", i++ % rank));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    const std::string element =
        Substitute(Writes(argument.access) ? "$0&" : "const stfd::value<$0>", argument.type);
    std::string field(argument.type);
    std::string parameter = element;
    std::string value = Substitute("p.a$0", i);
    if (argument.rank > 0) {
      field = Substitute("stfd::array<$0$1, $2, $3>", Writes(argument.access) ? "" : "const ",
                         argument.type, element, argument.rank);
      parameter = StrCat("const ", field, "&");
    } else if (argument.access != Access::kNone) {
      field += "*";
      value += "[0]";
    }
    StrAppend(&fields, Substitute(" alignas(8) $0 a$1;", field, i));
    parameters.push_back(StrCat(parameter, " ", argument.name));
    values.push_back(value);
  }
  return Assemble(
      parameters,
      Substitute("struct stfd_params { int64_t count, begin[$1], extent[$1];$2 };\n"
                 "STFD_ENTRY($0, stfd_params) { STFD_FOR_EACH(at) {"
                 " stfd::point<$1> point(at, p.extent); stfd_task::stfd_body($3); } }\n",
                 kIndexedEntry, rank, fields, absl::StrJoin(values, ", ")),
      body);
}

}  // namespace

std::string GenerateSource(const Program& program, const Operation& operation) {
  const std::vector<Argument> arguments = ArgumentsOf(program, operation);
  if (operation.kind == OpKind::kParallelFor) {
    return ParallelFor(arguments, operation.sizes.size() / 2, operation.source);
  }
  std::string_view body = operation.source;
  if (operation.kind == OpKind::kCopy) body = "destination = source";
  if (operation.kind == OpKind::kFill) body = "destination = value";
  return Elementwise(arguments, arguments[LeadingParameter(operation)].rank, body);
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
