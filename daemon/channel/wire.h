// Converts between the protocol's messages and the daemon's own types.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <string>
#include "absl/status/statusor.h"
#include "daemon/base/digest.h"
#include "daemon/ir/bindings.h"
#include "daemon/ir/counters.h"
#include "daemon/ir/report.h"
#include "stfd/v1/admin.pb.h"
#include "stfd/v1/session.pb.h"

namespace stfd {

v1::Error ToProto(const absl::Status& error);
absl::Status FromProto(const v1::Error& error);

v1::LaunchReport ToProto(const Report& report);
v1::CacheCounters ToProto(const Counters& counters);

// A cache entry's id is the hash of its key, in 16 hexadecimal digits.
std::string EntryId(uint64_t hash);
absl::StatusOr<uint64_t> DecodeEntryId(std::string_view id);

// Names a program in the journal, and is never 0.
inline uint64_t FingerprintOf(const Digest& program) { return program.high | 1; }

absl::StatusOr<CachePolicy> DecodePolicy(int number);

absl::StatusOr<std::vector<Binding>> DecodeBindings(
    const Program& program, const google::protobuf::RepeatedPtrField<v1::Binding>& bindings);

absl::Status CheckLabels(const v1::Labels& labels);

// Starts the message with the graph's name, and the index and label of the task at fault.
absl::Status Labelled(const v1::Labels& labels, const absl::Status& error);

// An id is the daemon's epoch followed by a serial number.
inline constexpr int kSerialBits = 40;
constexpr uint64_t MakeId(uint32_t epoch, uint64_t serial) {
  return uint64_t{epoch} << kSerialBits | serial;
}

// For an id that a client does not hold: WRONG_EPOCH if an earlier daemon made it, else NOT_FOUND.
absl::Status UnknownId(std::string_view what, uint64_t id, uint32_t epoch);

}  // namespace stfd
