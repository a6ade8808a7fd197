#pragma once

#include <memory>
#include <vector>

#include "daemon/channel/channel.h"
#include "daemon/engine/clients.h"
#include "daemon/engine/inspection.h"
#include "daemon/engine/launcher.h"
#include "daemon/engine/scheduler.h"
#include "daemon/engine/totals.h"

namespace stfd {

// Does what the front asks for `stfctl`. The engine's thread only copies; workers do the rest.
class Inquiries {
 public:
  struct Parts {
    Machine& machine;
    EventLoop& loop;
    Channel& channel;
    Clients& clients;
    Launcher& launcher;
    Scheduler& scheduler;
    Totals& totals;
  };

  explicit Inquiries(const Parts& parts) : parts_(parts) {}

  Detached Serve(channel::Inquiry inquiry);
  void Restore(const channel::Pins& pins);

 private:
  Place devices() const { return parts_.machine.devices().size(); }
  Audience AudienceOf(const channel::Inquiry& inquiry) const;
  std::vector<EntryCopy> CopyEntries() const;
  std::vector<SiteCopy> CopyMissingSites(const v1::CallSite& wanted,
                                         const Audience& audience) const;

  v1::FlushCacheResponse Flush(const v1::FlushCacheRequest& request);
  absl::Status Pin(const v1::PinCacheEntryRequest& request, channel::Answer& answer);
  void Cancel(const v1::CancelClientRequest& request, const Audience& audience,
              channel::Answer& answer);

  const Parts parts_;
};

}  // namespace stfd
