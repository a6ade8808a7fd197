#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace stfd::bench {

// What a target bounds.
enum class Score : uint8_t {
  kFigure,
  kExcess,   // figure - peer
  kRatio,    // figure / peer
  kSpeedup,  // peer / figure
};

// One line of the table. A figure that could not be measured is not a number.
struct Row {
  std::string name;
  std::string unit;
  double figure = std::numeric_limits<double>::quiet_NaN();
  std::string peer;  // Empty if there is none.
  double peer_figure = std::numeric_limits<double>::quiet_NaN();
  Score score = Score::kFigure;
  std::optional<double> at_most;
  std::optional<double> at_least;
  std::string note;
};

// One line of a plot. It is only in the JSON.
struct Curve {
  std::string plot;
  std::string name;
  std::vector<std::pair<double, double>> points;
};

// A section's process reports through these, at once, so that a later crash loses nothing.
void Emit(const Row& row);
void EmitCurve(Curve curve);
void EmitFailure(const std::string& message);
// Says which rows cannot be measured here, and why.
void EmitSkipped(const std::string& message);

// Reports what `measure` throws as a failure, so that the section can go on.
void Attempt(const std::string& title, const std::function<void()>& measure);

// Those of a whole run.
struct Results {
  struct Skipped {
    std::string section;
    std::string rows;
  };

  std::string device;
  std::vector<Row> rows;
  std::vector<Curve> curves;
  std::vector<Skipped> skipped;  // For want of a GPU.
  std::vector<std::string> skipped_rows;
  std::vector<std::string> failures;  // Wrong results and errors, but not missed targets.

  // Takes in a line that one of the Emit functions printed.
  void Add(const std::string& section, const std::string& line);

  // The rows from that one on, with their notes.
  void PrintTable(std::ostream& out, size_t first_row) const;
  // What was skipped, and what failed.
  void PrintSummary(std::ostream& out) const;
  void PrintJson(std::ostream& out) const;
};

}  // namespace stfd::bench
