#include "client/stfctl/timeline.h"

#include <algorithm>
#include <map>
#include <vector>

#include "client/stfctl/cells.h"
#include "client/stfctl/json.h"
#include "client/stfctl/names.h"

namespace stfd::ctl {
namespace {

uint64_t StartOf(const v1::TracedLaunch* launch) {
  const v1::LaunchReport& report = launch->report();
  return launch->ended_ns() - report.running_ns() - report.building_ns() - report.queued_ns();
}

class TimelineWriter {
 public:
  TimelineWriter(std::ostream& out, uint64_t origin_ns) : out_(out), origin_ns_(origin_ns) {}

  // In the order of their starts.
  void Add(const v1::TracedLaunch& launch) {
    const v1::LaunchReport& report = launch.report();
    const std::string site = NameOfSite(launch.origin().call_site());
    uint64_t at = StartOf(&launch);
    const Value track = TrackFor(launch.origin(), at, launch.ended_ns());
    Value whole =
        Slice(track, launch.graph().empty() ? site : launch.graph(), at, launch.ended_ns() - at);
    whole["args"] = {{"call_site", site},        {"sequence", launch.sequence()},
                     {"entry", launch.id()},     {"outcome", NameOf(report.outcome())},
                     {"nodes", report.nodes()},  {"device", launch.device()},
                     {"failed", launch.failed()}};
    if (report.reason() != v1::CACHE_REASON_UNSPECIFIED)
      whole["args"]["reason"] = NameOf(report.reason());
    Write(whole);
    for (const auto& [name, time] :
         {std::pair("queued", report.queued_ns()), std::pair("building", report.building_ns()),
          std::pair("running", report.running_ns())}) {
      if (time > 0) Write(Slice(track, name, at, time));
      at += time;
    }
  }

 private:
  struct Process {
    size_t number = 0;
    std::vector<std::pair<size_t, uint64_t>>
        tracks;  // Their numbers, and until when they are used.
  };

  // Slices of one track must nest, so a launch takes one that is free.
  Value TrackFor(const v1::Origin& origin, uint64_t start, uint64_t end) {
    Process& process = processes_[origin.client()];
    if (process.number == 0) {
      process.number = ++numbers_;
      Name("process_name", {{"pid", process.number}},
           absl::StrCat(OrDash(origin.client_name()), " (client ", origin.client(), ", user ",
                        origin.uid(), ")"));
    }
    auto free = std::ranges::find_if(process.tracks, [&](auto& one) { return one.second < start; });
    const bool is_new = free == process.tracks.end();
    if (is_new) free = process.tracks.insert(free, {++numbers_, 0});
    free->second = end;
    const Value track = {{"pid", process.number}, {"tid", free->first}};
    if (is_new) Name("thread_name", track, "launches");
    return track;
  }

  Value Slice(Value event, const std::string& name, uint64_t start, uint64_t time) const {
    event.update({{"ph", "X"},
                  {"name", name},
                  {"ts", static_cast<double>(start - origin_ns_) / 1e3},
                  {"dur", static_cast<double>(time) / 1e3}});
    return event;
  }

  void Name(const char* kind, Value event, const std::string& name) {
    event.update({{"ph", "M"}, {"name", kind}, {"args", {{"name", name}}}});
    Write(event);
  }

  void Write(const Value& event) { out_ << std::exchange(separator_, ",") << Render(event, 0); }

  std::ostream& out_;
  const uint64_t origin_ns_;
  const char* separator_ = "";
  size_t numbers_ = 0;
  std::map<uint64_t, Process> processes_;
};

}  // namespace

void WriteTimeline(const v1::GetTraceResponse& trace, std::ostream& out) {
  std::vector launches(trace.launches().pointer_begin(), trace.launches().pointer_end());
  std::ranges::stable_sort(launches, {}, StartOf);
  out << R"({"displayTimeUnit":"ns","traceEvents":[)" << '\n';
  TimelineWriter writer(out, launches.empty() ? 0 : StartOf(launches.front()));
  for (const v1::TracedLaunch* launch : launches) writer.Add(*launch);
  out << "]}\n";
}

}  // namespace stfd::ctl
