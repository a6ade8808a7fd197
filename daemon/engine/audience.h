#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "daemon/base/text.h"
#include "daemon/cache/statistics.h"
#include "daemon/ir/limits.h"
#include "stfd/v1/inspection.pb.h"

namespace stfd {

// Who asks about the engine's work, and so what the answer may say. A worker may use it.
struct Audience {
  uint32_t uid = 0;
  bool is_operator = false;
  std::map<uint64_t, std::string> client_names;
  Instant now = Clock::now();

  bool Sees(const CallSite& site) const { return is_operator || site.uid == uid; }
  // Not even operators see the names that another user has given to graphs and tasks.
  bool SeesLabelsOf(const Requester& requester) const { return requester.site->uid == uid; }

  v1::Origin OriginOf(const Requester& requester) const {
    v1::Origin origin;
    const CallSite& site = *requester.site;
    origin.set_uid(site.uid);
    if (!Sees(site)) return origin;
    origin.set_client(requester.client);
    if (const auto name = client_names.find(requester.client); name != client_names.end())
      origin.set_client_name(name->second);
    origin.mutable_call_site()->set_file(ValidUtf8(site.file, limits::kNameBytes));
    origin.mutable_call_site()->set_line(site.line);
    return origin;
  }
};

}  // namespace stfd
