#include "daemon/front/request_parser.h"

#include <algorithm>
#include <utility>

#include "daemon/base/errors.h"
#include "daemon/channel/wire.h"
#include "daemon/front/request_census.h"
#include "daemon/front/wire_reader.h"
#include "daemon/ir/limits.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace stfd {
namespace {

// Picks what a refusal needs out of a request that is known to be well-formed.
class EnvelopeReader {
 public:
  explicit EnvelopeReader(google::protobuf::io::ZeroCopyInputStream& wire) : reader_(wire) {}

  bool Read(uint64_t bytes, v1::SessionRequest& request) {
    return reader_.ForEachField(bytes, [&](const WireField& field) {
      if (field.IsVarint(v1::SessionRequest::kTagFieldNumber)) request.set_tag(field.value);
      return !field.IsMessage(v1::SessionRequest::kCommandFieldNumber) ||
             Read(field.value, *request.mutable_command());
    });
  }

 private:
  bool Read(uint64_t bytes, v1::Command& command) {
    return reader_.ForEachField(bytes, [&](const WireField& field) {
      if (field.IsVarint(v1::Command::kSequenceFieldNumber)) command.set_sequence(field.value);
      if (field.IsMessage(v1::Command::kLaunchFieldNumber))
        return Read(field.value, *command.mutable_launch());
      // The engine looks at no more.
      const bool wanted = std::cmp_less_equal(command.signals_size(), limits::kFencePoints);
      return !wanted || !field.IsMessage(v1::Command::kSignalsFieldNumber) ||
             Read(field.value, *command.add_signals());
    });
  }

  bool Read(uint64_t bytes, v1::Launch& launch) {
    return reader_.ForEachField(bytes, [&](const WireField& field) {
      return !field.IsMessage(v1::Launch::kStreamFieldNumber) ||
             Read(field.value, *launch.mutable_stream());
    });
  }

  bool Read(uint64_t bytes, v1::StreamOrder& stream) {
    return reader_.ForEachField(bytes, [&](const WireField& field) {
      if (field.IsVarint(v1::StreamOrder::kPairFieldNumber)) stream.set_pair(field.value);
      if (field.IsVarint(v1::StreamOrder::kValueFieldNumber)) stream.set_value(field.value);
      return true;
    });
  }

  bool Read(uint64_t bytes, v1::FencePoint& point) {
    return reader_.ForEachField(bytes, [&](const WireField& field) {
      if (field.IsVarint(v1::FencePoint::kFenceFieldNumber)) point.set_fence(field.value);
      if (field.IsVarint(v1::FencePoint::kValueFieldNumber)) point.set_value(field.value);
      return true;
    });
  }

  WireReader reader_;
};

bool ParseWhole(grpc::ByteBuffer& wire, v1::SessionRequest& request) {
  grpc::ProtoBufferReader stream(&wire);
  return request.ParseFromZeroCopyStream(&stream);
}

absl::StatusOr<uint64_t> Measure(grpc::ByteBuffer& wire) {
  grpc::ProtoBufferReader stream(&wire);
  return MeasureRequest(stream, wire.Length());
}

bool ParseEnvelope(grpc::ByteBuffer& wire, v1::SessionRequest& request) {
  request.Clear();
  grpc::ProtoBufferReader stream(&wire);
  return EnvelopeReader(stream).Read(wire.Length(), request);
}

uint64_t BytesToRead(const v1::Command& command) {
  uint64_t bytes = std::min(command.read().size_bytes(), limits::kChunkBytes);
  for (const v1::Read& output : command.launch().outputs())
    bytes += std::min(output.size_bytes(), limits::kChunkBytes);
  return bytes;
}

}  // namespace

absl::StatusOr<uint64_t> ParseRequest(grpc::ByteBuffer& wire, channel::Request& request) {
  // Whatever these hold, they parse to little. So most launches are read only once.
  constexpr uint64_t kHarmlessBytes = 4 << 10;
  v1::SessionRequest& original = *request.mutable_original();
  if (wire.Length() <= kHarmlessBytes && ParseWhole(wire, original))
    return wire.Length() + BytesToRead(original.command());

  const absl::StatusOr<uint64_t> parsed = Measure(wire);
  if (parsed.ok() && ParseWhole(wire, original)) return *parsed + BytesToRead(original.command());
  if (parsed.ok() || KindOf(parsed.status()) != ErrorKind::kLimitExceeded ||
      !ParseEnvelope(wire, original)) {
    return Invalid("a request does not parse; are all its strings UTF-8?");
  }
  *request.mutable_refusal() = ToProto(parsed.status());
  return 0;
}

}  // namespace stfd
