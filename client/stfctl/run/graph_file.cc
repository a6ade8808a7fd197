#include "client/stfctl/run/graph_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "client/stfctl/run/files.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"

namespace stfd::ctl {
namespace {

constexpr uint32_t kGraphFileVersion = 1;
constexpr uint64_t kLargestGraphFile = 256 << 20;

struct FirstMistake : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int column, absl::string_view message) override {
    if (text.empty()) text = absl::StrCat(line + 1, ":", column + 1, ": ", message);
  }

  std::string text;
};

// Returns what is wrong with it, after the file's name.
std::string ParseGraphFile(std::string_view text, bool skip_unknown, v1::GraphFile& file) {
  if (absl::StripLeadingAsciiWhitespace(text).starts_with('{')) {
    const absl::Status parsed = google::protobuf::util::JsonStringToMessage(
        text, &file, {.ignore_unknown_fields = skip_unknown});
    return parsed.ok() ? "" : absl::StrCat(" ", parsed.message());
  }
  constexpr int kDeepest = 100;
  FirstMistake mistake;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&mistake);
  parser.SetRecursionLimit(kDeepest);
  parser.AllowUnknownField(skip_unknown);
  parser.ParseFromString(text, &file);
  return mistake.text;
}

}  // namespace

v1::GraphFile ReadGraphFile(const std::string& path) {
  std::ifstream stream = OpenToRead(path);
  const std::string whole = ReadUpTo(stream, kLargestGraphFile + 1);
  if (whole.size() > kLargestGraphFile) Refuse(path, " has over ", kLargestGraphFile, " bytes");
  if (whole.starts_with("\xff\xfe") || whole.starts_with("\xfe\xff"))
    Refuse(path, " is in UTF-16; save it as UTF-8");
  const std::string_view text = absl::StripPrefix(whole, "\xef\xbb\xbf");
  v1::GraphFile file;
  const std::string mistake = ParseGraphFile(text, /*skip_unknown=*/false, file);
  // What looks like a mistake may be a later version.
  if (!mistake.empty()) ParseGraphFile(text, /*skip_unknown=*/true, file);
  if (file.version() > kGraphFileVersion)
    Refuse(path, " has version ", file.version(), ", and this release reads ", kGraphFileVersion);
  if (!mistake.empty()) Refuse(path, ":", mistake);
  if (file.tasks().empty()) Refuse(path, " has no tasks");
  if (file.labels().graph().empty())
    file.mutable_labels()->set_graph(absl::CHexEscape(std::filesystem::path(path).stem().string()));
  return file;
}

v1::GraphDef GraphOf(const v1::GraphFile& file) {
  v1::GraphDef graph;
  if (!graph.ParseFromString(file.SerializeAsString())) Refuse("a text in the graph is not UTF-8");
  graph.DiscardUnknownFields();
  return graph;
}

}  // namespace stfd::ctl
