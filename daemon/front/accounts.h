#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "daemon/base/clock.h"
#include "daemon/channel/messages.pb.h"
#include "daemon/front/caller.h"
#include "daemon/front/options.h"

namespace stfd {

// The front's part of the ledger: it grants sessions their terms, and counts them and their
// compiling. Thread-safe.
class Accounts {
 public:
  explicit Accounts(const LiveOptions& options) : options_(options) {}

  // The terms for the engine.
  absl::StatusOr<channel::OpenClient> Open(uid_t uid, uint64_t client, const v1::Hello& hello);
  // Does nothing if it is not open.
  void Close(uid_t uid, uint64_t client);

  // A compiler's time is known only afterwards, so the one that passes the quota still finishes.
  absl::Status AdmitCompiling(uid_t uid, uint64_t client);
  // For what the client has not asked for, which leaves it half of its quota.
  absl::Status AdmitBackgroundCompiling(uid_t uid, uint64_t client);
  void NoteCompiling(uid_t uid, uint64_t client, Duration time);

  // `in_engines` has the rest of the ledger.
  v1::GetQuotasResponse Describe(const Caller& caller,
                                 std::span<const channel::Snapshot::Usage> in_engines);

 private:
  struct Session {
    std::shared_ptr<Account> account;
    Charge connection;
    v1::Hello hello;
  };

  struct User {
    std::shared_ptr<Account> account;
    std::map<uint64_t, Session> sessions;
    std::deque<std::pair<Instant, Charge>> compiling;  // Each counts for a minute.

    const std::shared_ptr<Account>& AccountOf(uint64_t client) const {
      const auto session = sessions.find(client);
      return session != sessions.end() ? session->second.account : account;
    }
  };

  // With the mutex held.
  User& UserOf(uid_t uid);

  const LiveOptions& options_;
  std::mutex mutex_;
  std::map<uid_t, User> users_;
};

}  // namespace stfd
