#include <cstdint>
#include <limits>
#include <utility>

#include "client/stfctl/cache_report.h"
#include "client/stfctl/json.h"
#include "client/stfctl/report.h"
#include "client/stfctl/table.h"
#include "client/stfctl/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace stfd::ctl {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kHostileName = "a\x1b[2J\nb";

v1::GetCacheStatsResponse TwoDevices() {
  v1::GetCacheStatsResponse stats;
  for (const char* name : {"GPU-0", "GPU-1"}) {
    v1::DeviceCacheStats& device = *stats.add_devices();
    device.set_device(name);
    device.set_entries(1);
    device.set_budget_bytes(uint64_t{4} << 30);
    device.set_bytes(uint64_t{3} << 30);
    device.mutable_counters()->set_hits(2);
    device.mutable_counters()->set_updates(1);
    device.mutable_counters()->set_instantiations(1);
    (*device.mutable_counters()->mutable_reasons())["first_seen"] = 1;
  }
  stats.add_clients()->set_name(kHostileName);
  stats.add_call_sites();
  v1::CallSiteCacheStats& busy = *stats.add_call_sites();
  busy.mutable_call_site()->set_file("solver.cc");
  busy.mutable_call_site()->set_line(12);
  busy.mutable_counters()->set_hits(4);
  return stats;
}

v1::GetStatusResponse OneGpuOpenedTwice() {
  v1::GetStatusResponse status;
  status.set_backend("cuda");
  for (const char* uuid : {"GPU-a", "GPU-a#2"}) {
    v1::Device& device = *status.add_devices();
    device.set_uuid(uuid);
    device.set_name("H100");
    device.set_compute_capability(90);
  }
  v1::EngineStatus& engine = *status.add_engines();
  engine.set_pid(42);
  engine.set_buffers(7);
  engine.set_shared_buffers(5);
  engine.set_kept_buffers(3);
  engine.set_arena_bytes(2048);
  return status;
}

v1::GetStatusResponse AfterAFault() {
  v1::GetStatusResponse status;
  status.set_reserved_sms(16);
  v1::EngineStatus& engine = *status.add_engines();
  engine.set_uid(1000);
  engine.set_suspects(2);
  engine.mutable_last_fault()->set_kind(v1::FAULT_KIND_CRASH);
  engine.mutable_last_fault()->set_message(kHostileName);
  v1::Quarantine& program = *engine.add_quarantines();
  program.set_uid(1000);
  program.set_program("00000000deadbeef");
  program.set_remaining_ns(9'000'000'000);
  engine.add_quarantines()->set_client(77);
  v1::RunningLaunch& hostile = *engine.add_running();
  hostile.set_graph(kHostileName);
  hostile.set_client_name(kHostileName);
  hostile.mutable_call_site()->set_file(kHostileName);
  v1::RunningLaunch& stuck = *status.add_engines()->add_running();
  stuck.set_graph("solve");
  stuck.set_client(78);
  stuck.set_uid(1001);
  stuck.mutable_call_site()->set_file("solver.cc");
  stuck.mutable_call_site()->set_line(12);
  stuck.set_running_ns(2'500'000'000);
  stuck.set_deadline_ns(60'000'000'000);
  return status;
}

v1::GetQuotasResponse TwoUsersAndAClient() {
  v1::GetQuotasResponse ledger;
  for (const auto& [uid, client] : {std::pair(1000, 0), {1000, 77}, {1001, 0}}) {
    v1::Account& account = *ledger.add_accounts();
    account.set_uid(uid);
    account.set_client(client);
    account.set_client_name(client == 0 ? "" : kHostileName);
    account.set_priority(client == 0 ? v1::PRIORITY_HIGH : v1::PRIORITY_LOW);
    account.set_weight(3);
    account.set_device_ns(1500);
    for (const char* resource : {"device-memory", "programs", "compile-time"}) {
      v1::ResourceUsage& usage = *account.add_resources();
      usage.set_resource(resource);
      usage.set_used(2048);
    }
    account.mutable_resources(0)->set_quota(4096);
    account.mutable_resources(2)->set_quota(0);
  }
  return ledger;
}

// So that a field added to the protocol is not forgotten here.
void ExpectEveryField(const nlohmann::json& value, const google::protobuf::Descriptor& type) {
  for (int i = 0; i < type.field_count(); ++i) {
    EXPECT_TRUE(value.contains(type.field(i)->name())) << type.field(i)->full_name();
  }
}

TEST(Text, SizesAndTimesChangeUnitBeforeTheyRoundUp) {
  EXPECT_EQ(HumanBytes(1023), "1023 B");
  EXPECT_EQ(HumanBytes(1536), "1.5 KiB");
  EXPECT_EQ(HumanBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(HumanBytes(std::numeric_limits<uint64_t>::max()), "16.0 EiB");
  EXPECT_EQ(HumanNanoseconds(999), "999 ns");
  EXPECT_EQ(HumanNanoseconds(999'999), "1.0 ms");
  EXPECT_EQ(HumanNanoseconds(2'500'000'000), "2.5 s");
  EXPECT_EQ(HumanNanoseconds(61'000'000'000), "1m 1s");
  EXPECT_EQ(HumanSeconds(90'000), "1d 1h");
  EXPECT_EQ(Percent(0, 0), "-");
}

TEST(Text, OnlyWhatCouldSteerATerminalIsEscaped) {
  EXPECT_EQ(Printable("größe 計算"), "größe 計算");
  EXPECT_EQ(Printable("\x1b\n\x7f"), R"(\x1b\x0a\x7f)");
  EXPECT_EQ(Printable("\u009b\u2028"), "\\u009b\\u2028");
  EXPECT_EQ(Printable("\x9b \xc0\x9b \xe2\x80"), R"(\x9b \xc0\x9b \xe2\x80)");
}

TEST(Table, AlignsTextLeftAndNumbersRight) {
  Table table(1);
  table.Add({"NAME", "HITS"});
  table.Add({"größe", "7"});
  EXPECT_EQ(table.Render(), "NAME   HITS\ngröße     7\n");
}

TEST(Report, SumsDevicesAndListsTheBusiestFirst) {
  const std::string text = Report(TwoDevices());
  EXPECT_THAT(text, HasSubstr("8 (4 hit, 2 updated, 2 instantiated, 0 bypassed)"));
  EXPECT_THAT(text, HasSubstr("75.0%"));
  EXPECT_THAT(text, HasSubstr("first_seen 2"));
  EXPECT_THAT(text, HasSubstr("6.0 GiB"));
  EXPECT_THAT(text, ContainsRegex("GPU-1 +1 +3.0 GiB +4.0 GiB"));
  EXPECT_LT(text.find("solver.cc:12"), text.find("(other)"));
}

TEST(Report, StatusNumbersTheDevicesAndShowsArenasAndSharing) {
  const std::string text = Report(OneGpuOpenedTwice());
  EXPECT_THAT(text, ContainsRegex("Devices +2\n"));
  EXPECT_THAT(text, ContainsRegex("\n0 +GPU-a +H100 +sm_90[^\n]*\n1 +GPU-a#2 +H100 +sm_90"));
  EXPECT_THAT(text, ContainsRegex("BUFFERS +SHARED +KEPT +ON DEVICE +ON HOST +ARENAS"));
  EXPECT_THAT(text, ContainsRegex(" 7 +5 +3 +0 B +0 B +2.0 KiB"));
}

TEST(Report, StatusTellsOfFaultsAndListsTheLongestLaunchFirst) {
  const std::string text = Report(AfterAFault());
  EXPECT_THAT(text, ContainsRegex("Health +recovering"));
  EXPECT_THAT(text, ContainsRegex("Reserved SMs +16\n"));
  EXPECT_THAT(text, ContainsRegex("\n- +recovering +1000 "));
  EXPECT_THAT(text, ContainsRegex("DEADLINE\nsolve +solver.cc:12 +- +78 +1001 +2.5 s +1m 0s\n"));
  EXPECT_THAT(text, ContainsRegex("SUSPECTS\ncrash +[^ ]+ +1000 +2\n"));
  EXPECT_THAT(text, ContainsRegex("\n00000000deadbeef +.all. +1000 +9.0 s\n.all. +77 "));
}

TEST(Report, AnOlderDaemonsHealthIsUnknown) {
  v1::GetStatusResponse status = OneGpuOpenedTwice();
  EXPECT_THAT(Report(status), ContainsRegex("Health +unknown\n"));
  status.set_healthy(true);
  EXPECT_THAT(Report(status), ContainsRegex("Health +healthy\n"));
  EXPECT_THAT(Report(status), Not(ContainsRegex("FAULT|RUNNING|QUARANTINED")));
}

TEST(Report, QuotasHaveTheirUnitsAndClientsStandUnderTheirUser) {
  const std::string text = Report(TwoUsersAndAClient());
  EXPECT_THAT(text, HasSubstr("User 1000: priority up to high, weight 3, 1.5 us of device time"));
  EXPECT_THAT(text, ContainsRegex("device-memory +2.0 KiB +4.0 KiB\nprograms +2048 +none\n"
                                  "compile-time +2.0 s +0 ms\n"));
  EXPECT_THAT(text, ContainsRegex("low +77 +3 +1.5 us +2.0 KiB/4.0 KiB +2048 +2.0 s/0 ms\n\n"
                                  "User 1001"));
  EXPECT_EQ(text.find("CLIENT ID"), text.rfind("CLIENT ID"));
  EXPECT_EQ(Report(v1::GetQuotasResponse()), "No accounts\n");
}

TEST(Report, WhatClientsChoseStaysText) {
  for (const std::string& text :
       {Report(TwoDevices()), Report(AfterAFault()), Report(TwoUsersAndAClient())}) {
    EXPECT_THAT(text, HasSubstr(R"(a\x1b[2J\x0ab)"));
    EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  }
}

TEST(Json, AnIdleCacheHasEveryFixedField) {
  const auto value = nlohmann::json::parse(Json(v1::GetCacheStatsResponse()));
  for (const char* name :
       {"hits", "updates", "instantiations", "bypasses", "evictions", "entries", "bytes"}) {
    EXPECT_EQ(value.at(name), 0) << name;
  }
  for (const char* name : {"by_device", "by_client", "by_call_site"}) {
    EXPECT_EQ(value.at(name), nlohmann::json::array()) << name;
  }
  EXPECT_EQ(value.at("reasons"), nlohmann::json::object());
}

TEST(Json, CacheStatsAreNumbersNamedAsInTheProtocol) {
  const auto value = nlohmann::json::parse(Json(TwoDevices()));
  EXPECT_EQ(value.at("hits"), 4);
  EXPECT_EQ(value.at("bytes"), uint64_t{6} << 30);
  EXPECT_EQ(value.at("by_client").at(0).at("name"), kHostileName);
  EXPECT_EQ(value.at("by_call_site").at(1).at("call_site").at("line"), 12);
  ExpectEveryField(value, *v1::CacheCounters::descriptor());
  ExpectEveryField(value.at("by_device").at(0), *v1::DeviceCacheStats::descriptor());
  ExpectEveryField(value.at("by_client").at(0), *v1::ClientCacheStats::descriptor());
  ExpectEveryField(value.at("by_call_site").at(0), *v1::CallSiteCacheStats::descriptor());
}

TEST(Json, AnswersToOrdersAreNamedAsInTheProtocol) {
  const auto expect_whole = [](const auto& answer) {
    ExpectEveryField(nlohmann::json::parse(Json(answer)), *answer.GetDescriptor());
  };
  expect_whole(v1::FlushCacheResponse());
  expect_whole(v1::ResizeCacheResponse());
  expect_whole(v1::DrainResponse());
}

TEST(Json, StatusIsNamedAsInTheProtocol) {
  const auto value = nlohmann::json::parse(Json(OneGpuOpenedTwice()));
  EXPECT_EQ(value.at("backend"), "cuda");
  EXPECT_EQ(value.at("devices").at(1).at("uuid"), "GPU-a#2");
  EXPECT_EQ(value.at("clients"), 0);
  EXPECT_EQ(value.at("engines").at(0).at("pid"), 42);
  EXPECT_EQ(value.at("engines").at(0).at("arena_bytes"), 2048);
  EXPECT_EQ(value.at("engines").at(0).at("shared_buffers"), 5);
  EXPECT_EQ(value.at("engines").at(0).at("kept_buffers"), 3);
  ExpectEveryField(value, *v1::GetStatusResponse::descriptor());
  ExpectEveryField(value.at("devices").at(0), *v1::Device::descriptor());
  ExpectEveryField(value.at("engines").at(0), *v1::EngineStatus::descriptor());
}

TEST(Json, FaultsAndLaunchesAreNamedAsInTheProtocol) {
  const auto engines = nlohmann::json::parse(Json(AfterAFault())).at("engines");
  EXPECT_EQ(engines.at(0).at("last_fault"),
            nlohmann::json({{"kind", "crash"}, {"message", kHostileName}}));
  EXPECT_EQ(engines.at(0).at("quarantines").at(0).at("remaining_ns"), 9'000'000'000);
  EXPECT_EQ(engines.at(1).at("last_fault"), nullptr);
  EXPECT_EQ(engines.at(1).at("running").at(0).at("call_site").at("line"), 12);
  ExpectEveryField(engines.at(0).at("last_fault"), *v1::Notice::descriptor());
  ExpectEveryField(engines.at(0).at("quarantines").at(0), *v1::Quarantine::descriptor());
  ExpectEveryField(engines.at(1).at("running").at(0), *v1::RunningLaunch::descriptor());
}

TEST(Json, NoQuotaIsNullAndAQuotaOfNothingIsZero) {
  const auto value = nlohmann::json::parse(Json(TwoUsersAndAClient()));
  const auto& client = value.at("accounts").at(1);
  EXPECT_EQ(client.at("priority"), "low");
  EXPECT_EQ(client.at("resources").at(1).at("quota"), nullptr);
  EXPECT_EQ(client.at("resources").at(2).at("quota"), 0);
  ExpectEveryField(value, *v1::GetQuotasResponse::descriptor());
  ExpectEveryField(client, *v1::Account::descriptor());
  ExpectEveryField(client.at("resources").at(0), *v1::ResourceUsage::descriptor());
}

}  // namespace
}  // namespace stfd::ctl
