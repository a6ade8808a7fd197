#include "client/stfctl/report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/stfctl/cells.h"
#include "client/stfctl/names.h"
#include "client/stfctl/text.h"

namespace stfd::ctl {
namespace {

using std::to_string;

// The index is the one that clients see, and its bit in a report's device mask.
Row DeviceRow(int index, const v1::Device& device) {
  const uint32_t sm = device.compute_capability();
  return {to_string(index), device.uuid(), device.name(), sm == 0 ? "-" : absl::StrCat("sm_", sm),
          HumanBytes(device.memory_bytes())};
}

std::string UsersOf(const v1::EngineStatus& engine) {
  return engine.uids().empty() ? to_string(engine.uid()) : absl::StrJoin(engine.uids(), ",");
}

const char* StateOf(const v1::EngineStatus& engine) {
  if (engine.ready()) return "ready";
  return engine.has_last_fault() ? "recovering" : "starting";
}

const char* Health(const v1::GetStatusResponse& status) {
  if (status.healthy()) return "healthy";
  // An older daemon sets neither field.
  return std::ranges::any_of(status.engines(), &v1::EngineStatus::has_last_fault)
             ? "recovering (an engine has died)"
             : "unknown";
}

Row EngineRow(const v1::EngineStatus& engine) {
  return {engine.pid() == 0 ? "-" : to_string(engine.pid()),
          StateOf(engine),
          UsersOf(engine),
          to_string(engine.clients()),
          to_string(engine.restarts()),
          to_string(engine.buffers()),
          to_string(engine.shared_buffers()),
          to_string(engine.kept_buffers()),
          HumanBytes(engine.device_bytes()),
          HumanBytes(engine.host_bytes()),
          HumanBytes(engine.arena_bytes()),
          to_string(engine.borrowed_mappings()),
          to_string(engine.modules()),
          to_string(engine.maintenance_pending())};
}

Row FaultRow(const v1::EngineStatus* engine) {
  return {NameOf(engine->last_fault().kind()), engine->last_fault().message(), UsersOf(*engine),
          to_string(engine->suspects())};
}

Row RunningRow(const v1::RunningLaunch* launch) {
  return {OrDash(launch->graph()),
          NameOfSite(launch->call_site(), "-"),
          OrDash(launch->client_name()),
          to_string(launch->client()),
          to_string(launch->uid()),
          HumanNanoseconds(launch->running_ns()),
          HumanNanoseconds(launch->deadline_ns())};
}

Row QuarantineRow(const v1::Quarantine* quarantine) {
  return {quarantine->program().empty() ? "(all)" : quarantine->program(),
          quarantine->client() == 0 ? "(all)" : to_string(quarantine->client()),
          to_string(quarantine->uid()), HumanNanoseconds(quarantine->remaining_ns())};
}

std::string Troubles(const v1::GetStatusResponse& status) {
  std::vector<const v1::EngineStatus*> faulted;
  std::vector<const v1::RunningLaunch*> running;
  std::vector<const v1::Quarantine*> quarantines;
  for (const v1::EngineStatus& engine : status.engines()) {
    if (engine.has_last_fault()) faulted.push_back(&engine);
    for (const v1::RunningLaunch& launch : engine.running()) running.push_back(&launch);
    for (const v1::Quarantine& quarantine : engine.quarantines())
      quarantines.push_back(&quarantine);
  }
  std::ranges::stable_sort(running, std::greater(), &v1::RunningLaunch::running_ns);
  return absl::StrCat(
      Section(3, {"RUNNING GRAPH", "CALL SITE", "CLIENT", "CLIENT ID", "UID", "TIME", "DEADLINE"},
              running, RunningRow),
      Section(2, {"LAST FAULT", "CAUSE", "UID", "SUSPECTS"}, faulted, FaultRow),
      Section(1, {"QUARANTINED PROGRAM", "CLIENT ID", "UID", "REMAINING"}, quarantines,
              QuarantineRow));
}

std::string Amount(const std::string& resource, uint64_t amount) {
  if (resource.ends_with("-memory") || resource == "code") return HumanBytes(amount);
  if (resource != "compile-time") return to_string(amount);
  return amount < 1000 ? absl::StrCat(amount, " ms") : HumanNanoseconds(amount * 1'000'000);
}

Row UsageRow(const v1::ResourceUsage& usage) {
  return {usage.resource(), Amount(usage.resource(), usage.used()),
          usage.has_quota() ? Amount(usage.resource(), usage.quota()) : "none"};
}

Row AccountRow(const v1::Account* client) {
  Row row = {OrDash(client->client_name()), NameOf(client->priority()), to_string(client->client()),
             to_string(client->weight()), HumanNanoseconds(client->device_ns())};
  for (const v1::ResourceUsage& usage : client->resources()) {
    row.push_back(Amount(usage.resource(), usage.used()));
    if (usage.has_quota()) row.back() += "/" + Amount(usage.resource(), usage.quota());
  }
  return row;
}

std::string UserAccounts(const v1::Account& user, std::span<const v1::Account* const> clients) {
  Row heading = {"CLIENT", "PRIORITY", "CLIENT ID", "WEIGHT", "DEVICE TIME"};
  if (!clients.empty()) {
    for (const v1::ResourceUsage& usage : clients.front()->resources())
      heading.push_back(absl::AsciiStrToUpper(usage.resource()));
  }
  return absl::StrCat(
      absl::StrFormat("User %d: priority up to %s, weight %d, %s of device time\n", user.uid(),
                      NameOf(user.priority()), user.weight(), HumanNanoseconds(user.device_ns())),
      Section(1, {"RESOURCE", "USED", "QUOTA"}, user.resources(), UsageRow),
      Section(2, heading, clients, AccountRow));
}

const char* Admission(bool draining) { return draining ? "refused (draining)" : "accepted"; }

}  // namespace

std::string Report(const v1::GetStatusResponse& status) {
  Table table(2);
  table.Add({"Daemon", absl::StrFormat("stfd %s, pid %d, up %s", status.daemon_version(),
                                       status.pid(), HumanSeconds(status.uptime_seconds()))});
  table.Add({"Health", Health(status)});
  table.Add({"Back end", status.backend()});
  table.Add({"Devices", to_string(status.devices_size())});
  table.Add({"Reserved SMs", to_string(status.reserved_sms())});
  table.Add({"Clients", to_string(status.clients())});
  table.Add(
      {"New clients", status.stopping() ? "refused (stopping)" : Admission(status.draining())});
  table.Add({"Engines", to_string(status.engines_size())});
  table.Add({"Compilations", to_string(status.compilations())});
  if (status.programs_warming() > 0)
    table.Add({"Programs warming", to_string(status.programs_warming())});
  if (!status.config_error().empty()) table.Add({"Reload refused", status.config_error()});
  if (!status.restart_settings().empty())
    table.Add({"Waits for a restart", absl::StrJoin(status.restart_settings(), ", ")});
  return absl::StrCat(
      table.Render(),
      Section(4, {"#", "DEVICE", "NAME", "ARCH", "MEMORY"}, status.devices(),
              [index = 0](const v1::Device& device) mutable { return DeviceRow(index++, device); }),
      Section(2,
              {"ENGINE PID", "STATE", "UID", "CLIENTS", "RESTARTS", "BUFFERS", "SHARED", "KEPT",
               "ON DEVICE", "ON HOST", "ARENAS", "BORROWED", "MODULES", "MAINTENANCE"},
              status.engines(), EngineRow),
      Troubles(status));
}

std::string Report(const v1::GetQuotasResponse& ledger) {
  std::map<uint32_t, std::vector<const v1::Account*>> clients;
  for (const v1::Account& account : ledger.accounts()) {
    if (account.client() != 0) clients[account.uid()].push_back(&account);
  }
  std::vector<std::string> users;
  for (const v1::Account& account : ledger.accounts()) {
    if (account.client() == 0) users.push_back(UserAccounts(account, clients[account.uid()]));
  }
  return users.empty() ? "No accounts\n" : absl::StrJoin(users, "\n");
}

std::string Report(const v1::CheckUpResponse& found) {
  Table table(3);
  for (const v1::Check& check : found.checks()) {
    const std::string verdict = NameOf(check.verdict());
    table.Add({check.verdict() == v1::VERDICT_OK ? verdict : absl::AsciiStrToUpper(verdict),
               check.name(), check.finding().substr(0, check.finding().find('\n'))});
    if (!check.remedy().empty()) table.Add({"", "", "To mend it: " + check.remedy()});
  }
  return table.Render();
}

std::string Report(const v1::CancelClientResponse& cancelled) {
  Table table(2);
  table.Add({"Commands cancelled", to_string(cancelled.cancelled())});
  table.Add({"Launches being ended", to_string(cancelled.ending())});
  table.Add({"Launches left running", to_string(cancelled.left_running())});
  return table.Render() + LeftOut(cancelled.engines_pending());
}

std::string Report(const v1::DrainResponse& drain) {
  Table table(2);
  table.Add({"Clients", to_string(drain.clients())});
  table.Add({"New clients", Admission(drain.draining())});
  return table.Render();
}

}  // namespace stfd::ctl
