#include <cstdint>
#include <limits>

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

TEST(Report, AClientsNameStaysText) {
  const std::string text = Report(TwoDevices());
  EXPECT_THAT(text, HasSubstr(R"(a\x1b[2J\x0ab)"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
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

}  // namespace
}  // namespace stfd::ctl
