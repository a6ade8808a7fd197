#include <map>
#include <memory>

#include "absl/strings/str_format.h"
#include "client/stfctl/cells.h"
#include "client/stfctl/commands.h"
#include "client/stfctl/names.h"
#include "client/stfctl/run/runner.h"

namespace stfd::ctl {
namespace {

void AddPairs(CLI::App& command, const std::string& flag, const std::string& shape,
              std::map<std::string, std::string>& pairs, const std::string& help) {
  const auto take = [&pairs, flag, shape](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals == std::string::npos)
        throw CLI::ValidationError(flag, "write " + shape + ", not \"" + Printable(text) + "\"");
      if (!pairs.try_emplace(text.substr(0, equals), text.substr(equals + 1)).second)
        throw CLI::ValidationError(flag, Printable(text.substr(0, equals)) + " is given twice");
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, take, help + "; may be repeated")
      ->allow_extra_args(false)
      ->type_name(shape);
}

std::string ReportOfRun(const v1::LaunchReport& report) {
  Table table(2);
  table.Add({"Cache", report.reason() == v1::CACHE_REASON_UNSPECIFIED
                          ? NameOf(report.outcome())
                          : NameOf(report.outcome()) + " (" + NameOf(report.reason()) + ")"});
  table.Add({"Graph", absl::StrFormat("%d nodes, %d edges", report.nodes(), report.edges())});
  table.Add({"Time", absl::StrFormat("%s queued, %s building, %s running",
                                     HumanNanoseconds(report.queued_ns()),
                                     HumanNanoseconds(report.building_ns()),
                                     HumanNanoseconds(report.running_ns()))});
  for (const v1::LoopReport& loop : report.loops()) {
    table.Add({absl::StrCat("Loop of task ", loop.task()),
               absl::StrCat(loop.rounds(), " rounds", loop.reached_bound() ? ", its bound" : "")});
  }
  return table.Render();
}

}  // namespace

void AddRunCommand(CLI::App& app, Invocation& call) {
  const auto job = std::make_shared<Job>();
  CLI::App* run = app.add_subcommand("run", "Run a graph file, with arrays in .npy files");
  run->add_option("FILE", job->file, "A GraphFile or a GraphDef, in Protobuf's text format or JSON")
      ->required();
  AddPairs(*run, "-i,--input", "SLOT=FILE", job->inputs, "What an array holds at first");
  AddPairs(*run, "-o,--output", "SLOT=FILE", job->outputs, "Where to save an array afterwards");
  AddPairs(*run, "--set", "SLOT=NUMBER", job->values, "A scalar or a size");
  run->add_flag("--dot", job->only_draw, "Run nothing, and print the inferred graph for Graphviz");
  run->callback([&call, job] {
    const v1::CommandDone done = RunJob(call.socket, *job);
    if (job->only_draw) return call.Print({{"dot", done.dot()}}, PrintableLines(done.dot()));
    call.Print(ToValue(done.report()), ReportOfRun(done.report()));
  });
}

}  // namespace stfd::ctl
