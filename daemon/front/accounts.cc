#include "daemon/front/accounts.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/base/errors.h"

namespace stfd {
namespace {

std::string NameOfPriority(v1::Priority priority) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Priority_Name(priority), "PRIORITY_"));
}

absl::StatusOr<v1::Hello> WithTerms(v1::Hello hello, uid_t uid, v1::Priority most) {
  if (!v1::Priority_IsValid(hello.priority()))
    return Invalid("there is no priority ", hello.priority());
  if (hello.priority() > most) {
    return Fail(ErrorKind::kPermissionDenied, "user ", uid, " may have priority ",
                NameOfPriority(most), " at most, not ", NameOfPriority(hello.priority()),
                "; the operator sets that with --max-priority");
  }
  RETURN_IF_ERROR(CheckLimit("units in a weight", hello.weight(), limits::kWeight));
  if (hello.priority() == v1::PRIORITY_UNSPECIFIED)
    hello.set_priority(std::min(v1::PRIORITY_NORMAL, most));
  hello.set_weight(std::max(hello.weight(), 1U));
  hello.DiscardUnknownFields();
  return hello;
}

v1::Account& AddAccount(const Account& account, const channel::Snapshot::Usage* in_engine,
                        v1::GetQuotasResponse& response) {
  v1::Account& row = *response.add_accounts();
  row.set_uid(account.uid());
  row.set_client(account.client());
  if (in_engine != nullptr) row.set_device_ns(in_engine->device_ns());
  for (int index = 0; std::cmp_less(index, kResources); ++index) {
    const auto resource = static_cast<Resource>(index);
    const bool counted_there = in_engine != nullptr && index < in_engine->used_size();
    v1::ResourceUsage& line = *row.add_resources();
    line.set_resource(InfoOf(resource).name);
    line.set_used(account.used(resource) + (counted_there ? in_engine->used(index) : 0));
    if (account.quota(resource) != kNoQuota) line.set_quota(account.quota(resource));
  }
  return row;
}

}  // namespace

Accounts::User& Accounts::UserOf(uid_t uid) {
  User& user = users_[uid];
  if (user.account == nullptr) user.account = std::make_shared<Account>(uid, NoQuotas());
  user.account->SetQuotas(Policy::Find(options_.Get()->policy.of_users, uid));
  const Instant minute_ago = Clock::now() - std::chrono::minutes(1);
  while (!user.compiling.empty() && user.compiling.front().first < minute_ago)
    user.compiling.pop_front();
  return user;
}

absl::StatusOr<channel::OpenClient> Accounts::Open(uid_t uid, uint64_t client,
                                                   const v1::Hello& hello) {
  const std::shared_ptr<const Options> options = options_.Get();
  channel::OpenClient terms;
  ASSIGN_OR_RETURN(
      *terms.mutable_hello(),
      WithTerms(hello, uid, static_cast<v1::Priority>(options->policy.MaxPriorityOf(uid))));
  const Amounts of_user = Policy::Find(options->policy.of_users, uid);
  const Amounts of_client = Policy::Find(options->policy.of_clients, uid);
  terms.set_uid(uid);
  terms.set_user_weight(options->policy.WeightOf(uid));
  terms.mutable_user_quotas()->Assign(of_user.begin(), of_user.end());
  terms.mutable_client_quotas()->Assign(of_client.begin(), of_client.end());

  const std::scoped_lock lock(mutex_);
  User& user = UserOf(uid);
  const auto account = std::make_shared<Account>(user.account, client, of_client);
  ASSIGN_OR_RETURN(Charge connection, Charge::Reserve(account, {{Resource::kConnections, 1}}));
  user.sessions[client] = {account, std::move(connection), terms.hello()};
  return terms;
}

void Accounts::Close(uid_t uid, uint64_t client) {
  const std::scoped_lock lock(mutex_);
  if (const auto user = users_.find(uid); user != users_.end()) user->second.sessions.erase(client);
}

absl::Status Accounts::AdmitCompiling(uid_t uid, uint64_t client) {
  const std::scoped_lock lock(mutex_);
  return UserOf(uid).AccountOf(client)->CheckRoom(Resource::kCompileTime, 1);
}

absl::Status Accounts::AdmitBackgroundCompiling(uid_t uid, uint64_t client) {
  const std::scoped_lock lock(mutex_);
  const User& user = UserOf(uid);
  for (const Account* account : {user.AccountOf(client).get(), user.account.get()})
    RETURN_IF_ERROR(
        account->CheckRoom(Resource::kCompileTime, account->used(Resource::kCompileTime) + 1));
  return absl::OkStatus();
}

void Accounts::NoteCompiling(uid_t uid, uint64_t client, Duration time) {
  const uint64_t amount = std::chrono::ceil<std::chrono::milliseconds>(time).count();
  const std::scoped_lock lock(mutex_);
  User& user = UserOf(uid);
  user.compiling.emplace_back(Clock::now(),
                              Charge(user.AccountOf(client), {{Resource::kCompileTime, amount}}));
}

v1::GetQuotasResponse Accounts::Describe(const Caller& caller,
                                         std::span<const channel::Snapshot::Usage> in_engines) {
  std::map<std::pair<uid_t, uint64_t>, const channel::Snapshot::Usage*> usages;
  for (const channel::Snapshot::Usage& usage : in_engines)
    usages[{usage.uid(), usage.client()}] = &usage;

  v1::GetQuotasResponse response;
  const std::shared_ptr<const Options> options = options_.Get();
  const std::scoped_lock lock(mutex_);
  UserOf(caller.uid);  // So that a user can ask before it connects.
  for (const auto& [uid, user] : users_) {
    if (!caller.Sees(uid)) continue;
    v1::Account& own = AddAccount(*UserOf(uid).account, usages[{uid, 0}], response);
    own.set_priority(static_cast<v1::Priority>(options->policy.MaxPriorityOf(uid)));
    own.set_weight(options->policy.WeightOf(uid));
    for (const auto& [client, session] : user.sessions) {
      v1::Account& row = AddAccount(*session.account, usages[{uid, client}], response);
      row.set_client_name(session.hello.client_name());
      row.set_priority(session.hello.priority());
      row.set_weight(session.hello.weight());
    }
  }
  return response;
}

}  // namespace stfd
