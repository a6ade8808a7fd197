#pragma once

#include <cstdint>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace stfd {

enum class WireType : uint8_t { kVarint, kFixed64, kDelimited, kGroupStart, kGroupEnd, kFixed32 };

struct WireField {
  uint32_t number = 0;  // 0 for a group and for what it holds, since the protocol has no groups.
  WireType type = WireType::kVarint;
  uint64_t value = 0;   // A varint, or the length of what is delimited.
  uint32_t groups = 0;  // Those that are open in this message.

  bool IsVarint(uint32_t wanted) const { return number == wanted && type == WireType::kVarint; }
  bool IsMessage(uint32_t wanted) const { return number == wanted && type == WireType::kDelimited; }
};

// Walks through Protobuf's wire format without allocating. False means that it is malformed.
class WireReader {
 public:
  explicit WireReader(google::protobuf::io::ZeroCopyInputStream& wire) : input_(&wire) {}

  // Takes the next `bytes` for a message, and calls `bool visit(const WireField&)` for each field.
  // That may read what is delimited, which is skipped otherwise.
  template <typename Visit>
  bool ForEachField(uint64_t bytes, Visit visit) {
    const uint64_t end = Position() + bytes;
    uint32_t groups = 0;
    while (Position() < end) {
      const uint32_t tag = input_.ReadTag();
      WireField field{tag >> 3, static_cast<WireType>(tag & 7)};
      if (field.number == 0) return false;
      if (field.type == WireType::kGroupEnd) {
        if (groups-- == 0) return false;
        continue;
      }
      if (field.type == WireType::kGroupStart) {
        ++groups;
      } else if (!ReadValue(field.type, field.value)) {
        return false;
      }
      field.groups = groups;
      if (groups > 0) field.number = 0;
      const uint64_t start = Position();
      const uint64_t length = field.type == WireType::kDelimited ? field.value : 0;
      if (start > end || length > end - start || !visit(field)) return false;
      if (Position() == start && !input_.Skip(static_cast<int>(length))) return false;
    }
    return Position() == end && groups == 0;
  }

  // Takes the next `bytes` for a packed list, and adds its length to `count`.
  bool CountPacked(uint64_t bytes, WireType type, uint64_t& count) {
    const uint64_t end = Position() + bytes;
    for (uint64_t value = 0; Position() < end; ++count) {
      if (!ReadValue(type, value)) return false;
    }
    return Position() == end;
  }

 private:
  uint64_t Position() const { return input_.CurrentPosition(); }

  bool ReadValue(WireType type, uint64_t& value) {
    if (type == WireType::kFixed64) return input_.Skip(8);
    if (type == WireType::kFixed32) return input_.Skip(4);
    return (type == WireType::kVarint || type == WireType::kDelimited) &&
           input_.ReadVarint64(&value);
  }

  google::protobuf::io::CodedInputStream input_;
};

}  // namespace stfd
