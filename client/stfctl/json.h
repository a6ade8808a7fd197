// What --json prints. Scripts depend on it: add fields, but never rename or remove one.
//
// Fields are named as in the protocol. Unlike in Protobuf's own JSON, 64-bit values are numbers and
// a field at its default is still there. What may be absent, such as a fault or a quota, is null
// then. Enums are as in names.h.
#pragma once

#include <string>

#include "nlohmann/json.hpp"
#include "stfd/v1/admin.pb.h"

namespace stfd::ctl {

using Value = nlohmann::ordered_json;

Value ToValue(const google::protobuf::Message& message);
// The totals over all devices, and the lists by_device, by_user, by_client and by_call_site.
Value ToValue(const v1::GetCacheStatsResponse& stats);

// In ASCII, because JSON is read on terminals too. Without an indent, on one line.
std::string Render(const Value& value, int indent = 2);

std::string Json(const auto& message) { return Render(ToValue(message)); }

}  // namespace stfd::ctl
