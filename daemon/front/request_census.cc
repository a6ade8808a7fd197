#include "daemon/front/request_census.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/front/front_limits.h"
#include "daemon/front/wire_reader.h"
#include "daemon/ir/limits.h"
#include "google/protobuf/descriptor.h"
#include "stfd/v1/session.pb.h"

namespace stfd {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

struct ListLimit {
  std::string what;
  uint64_t limit = 0;
};

// A list that a request has only once is refused in the words that the decoders would use.
// The others are added up over the whole request.
ListLimit LimitOfList(const FieldDescriptor& field, bool in_subgraph) {
  static const std::map<std::string_view, ListLimit> kSingleLists = {
      {"stfd.v1.GraphDef.slots", {"slots in a graph", limits::kSlots}},
      {"stfd.v1.GraphDef.operations", {"operations in a graph", limits::kTasks}},
      {"stfd.v1.GraphDef.tasks", {"tasks in a graph", limits::kTasks}},
      {"stfd.v1.GraphDef.subgraphs", {"subgraphs in a graph", limits::kTasks}},
      {"stfd.v1.Labels.tasks", {"labels", limits::kTasks}},
      {"stfd.v1.Labels.sections", {"sections", limits::kTasks}},
      {"stfd.v1.Prepare.bindings", {"bindings of a graph", limits::kSlots}},
      {"stfd.v1.Launch.bindings", {"bindings of a launch", limits::kSlots}},
      {"stfd.v1.Launch.inputs", {"inputs and outputs of a launch", limits::kInlineTransfers}},
      {"stfd.v1.Launch.outputs", {"inputs and outputs of a launch", limits::kInlineTransfers}},
      {"stfd.v1.Command.waits", {"waits and signals of a command", limits::kFencePoints}},
      {"stfd.v1.Command.signals", {"waits and signals of a command", limits::kFencePoints}},
      {"stfd.v1.LoadModule.defines", {"defines", limits::kDefines}},
      {"stfd.v1.LoadModule.headers", {"headers", limits::kHeaders}},
      {"stfd.v1.LoadModule.name_expressions", {"name expressions", limits::kNameExpressions}}};
  if (const auto found = kSingleLists.find(field.full_name());
      found != kSingleLists.end() && !in_subgraph) {
    return found->second;
  }
  return {absl::StrCat("entries of ", field.containing_type()->name(), ".", field.name(),
                       in_subgraph ? " in subgraphs" : " in a request"),
          field.is_packable() ? limits::kListNumbers : limits::kListEntries};
}

WireType WireTypeOf(const FieldDescriptor& field) {
  switch (field.type()) {
    case FieldDescriptor::TYPE_DOUBLE:
    case FieldDescriptor::TYPE_FIXED64:
    case FieldDescriptor::TYPE_SFIXED64:
      return WireType::kFixed64;
    case FieldDescriptor::TYPE_FLOAT:
    case FieldDescriptor::TYPE_FIXED32:
    case FieldDescriptor::TYPE_SFIXED32:
      return WireType::kFixed32;
    case FieldDescriptor::TYPE_STRING:
    case FieldDescriptor::TYPE_BYTES:
    case FieldDescriptor::TYPE_MESSAGE:
      return WireType::kDelimited;
    default:
      return WireType::kVarint;
  }
}

// What each occurrence allocates, beside a string's letters and a message's own fields.
uint32_t AllocatedFor(const FieldDescriptor& field) {
  constexpr uint32_t kMapNodeBytes = 24;
  const uint32_t in_list = field.is_repeated() ? sizeof(uint64_t) : 0;
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) return in_list + sizeof(std::string);
  if (field.cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) return in_list;
  if (field.is_map()) return kMapNodeBytes;
  return in_list + google::protobuf::MessageFactory::generated_factory()
                       ->GetPrototype(field.message_type())
                       ->SpaceUsedLong();
}

// The messages of a request, from their descriptors, so that a new field cannot be forgotten.
class RequestSchema {
 public:
  struct Field;
  using Message = std::vector<Field>;  // By number.

  struct Field {
    bool known = false;
    bool packable = false;
    WireType type = WireType::kVarint;
    uint32_t bytes = 0;
    int list = -1;  // In lists().
    const Message* message = nullptr;
  };

  RequestSchema() { root_ = Add(*v1::SessionRequest::descriptor(), /*in_subgraph=*/false); }

  const Message& root() const { return *root_; }
  const std::vector<ListLimit>& lists() const { return lists_; }

 private:
  const Message* Add(const Descriptor& type, bool in_subgraph) {
    const auto [entry, is_new] = messages_.try_emplace({&type, in_subgraph});
    Message& message = entry->second;
    for (int index = 0; is_new && index < type.field_count(); ++index) {
      const FieldDescriptor& given = *type.field(index);
      Field field{true, given.is_packable(), WireTypeOf(given), AllocatedFor(given)};
      if (given.is_repeated()) field.list = AddList(LimitOfList(given, in_subgraph));
      if (const Descriptor* inner = given.message_type())
        field.message = Add(*inner, in_subgraph || inner == &type);
      message.resize(std::max<size_t>(message.size(), given.number() + 1));
      message[given.number()] = field;
    }
    return &message;
  }

  // Lists with one name share their limit.
  int AddList(ListLimit list) {
    const auto index = std::ranges::find(lists_, list.what, &ListLimit::what) - lists_.begin();
    if (index == std::ssize(lists_)) lists_.push_back(std::move(list));
    return static_cast<int>(index);
  }

  std::map<std::pair<const Descriptor*, bool>, Message> messages_;
  std::vector<ListLimit> lists_;
  const Message* root_ = nullptr;
};

class Census {
 public:
  Census(const RequestSchema& schema, google::protobuf::io::ZeroCopyInputStream& wire)
      : schema_(schema), reader_(wire), entries_(schema.lists().size()) {}

  absl::StatusOr<uint64_t> Take(uint64_t bytes) && {
    if (!CountMessage(schema_.root(), bytes, 0)) return Invalid("the request is malformed");
    RETURN_IF_ERROR(CheckLimit("messages inside each other", deepest_, limits::kMessageDepth));
    for (size_t index = 0; const ListLimit& list : schema_.lists())
      RETURN_IF_ERROR(CheckLimit(list.what, entries_[index++], list.limit));
    RETURN_IF_ERROR(CheckLimit("unknown fields in a request", unknown_, limits::kUnknownFields));
    RETURN_IF_ERROR(CheckLimit("bytes in a request once parsed", parsed_, limits::kParsedBytes));
    return parsed_;
  }

 private:
  bool CountMessage(const RequestSchema::Message& message, uint64_t bytes, uint64_t depth) {
    deepest_ = std::max(deepest_, depth);
    if (depth > limits::kMessageDepth) return true;  // Skipped, which bounds the stack.
    return reader_.ForEachField(bytes, [&](const WireField& given) {
      const bool delimited = given.type == WireType::kDelimited;
      const RequestSchema::Field* field =
          given.number < message.size() ? &message[given.number] : nullptr;
      if (field != nullptr && field->packable && delimited) return CountPacked(*field, given.value);
      // The parser keeps a field of the wrong type as an unknown one.
      if (field == nullptr || !field->known || field->type != given.type) {
        constexpr uint64_t kUnknownFieldBytes = 80;
        ++unknown_;
        parsed_ += kUnknownFieldBytes + (delimited ? given.value : 0);
        deepest_ = std::max(deepest_, depth + given.groups);
        return true;
      }
      parsed_ += field->bytes;
      if (field->list >= 0) ++entries_[field->list];
      if (field->message != nullptr) return CountMessage(*field->message, given.value, depth + 1);
      if (delimited) parsed_ += given.value;
      return true;
    });
  }

  bool CountPacked(const RequestSchema::Field& field, uint64_t bytes) {
    uint64_t count = 0;
    if (!reader_.CountPacked(bytes, field.type, count)) return false;
    entries_[field.list] += count;
    parsed_ += count * field.bytes;
    return true;
  }

  const RequestSchema& schema_;
  WireReader reader_;
  std::vector<uint64_t> entries_;  // By list.
  uint64_t unknown_ = 0;
  uint64_t parsed_ = 0;
  uint64_t deepest_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> MeasureRequest(google::protobuf::io::ZeroCopyInputStream& wire,
                                        uint64_t bytes) {
  static const RequestSchema kSchema;
  return Census(kSchema, wire).Take(bytes);
}

}  // namespace stfd
