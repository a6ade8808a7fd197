#include "bench/harness/results.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <format>
#include <iostream>
#include <span>

#include "nlohmann/json.hpp"

namespace stfd::bench {

using Json = nlohmann::ordered_json;

NLOHMANN_JSON_SERIALIZE_ENUM(Score, {{Score::kFigure, "figure"},
                                     {Score::kExcess, "figure - peer"},
                                     {Score::kRatio, "figure / peer"},
                                     {Score::kSpeedup, "peer / figure"}})

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Curve, plot, name, points)

namespace {

double ScoreOf(const Row& row) {
  if (row.score == Score::kExcess) return row.figure - row.peer_figure;
  if (row.score == Score::kRatio) return row.figure / row.peer_figure;
  return row.score == Score::kSpeedup ? row.peer_figure / row.figure : row.figure;
}

std::string Verdict(const Row& row) {
  const double score = ScoreOf(row);
  if (std::isnan(score)) return "failed";
  if (row.at_most) return score <= *row.at_most ? "met" : "missed";
  if (row.at_least) return score >= *row.at_least ? "met" : "missed";
  return "";
}

std::string Quantity(double value, const std::string& unit) {
  if (std::isnan(value)) return "-";
  const double size = std::abs(value);
  if (unit.empty()) return std::format("{}", value);  // A count.
  return std::format("{:.{}f} {}", value, size < 10 ? 2 : static_cast<int>(size < 1000), unit);
}

std::string ScoreUnit(const Row& row) {
  if (row.score == Score::kExcess) return row.unit + " over";
  if (row.score == Score::kRatio) return "x";
  return row.score == Score::kSpeedup ? "x faster" : row.unit;
}

std::string Target(const Row& row) {
  if (row.at_most) return std::format("<= {} {}", *row.at_most, ScoreUnit(row));
  return row.at_least ? std::format(">= {} {}", *row.at_least, ScoreUnit(row)) : "";
}

// What is not a number is printed as null.
Json ToJson(const Row& row) {
  return {{"name", row.name},
          {"unit", row.unit},
          {"figure", row.figure},
          {"peer", row.peer},
          {"peer_figure", row.peer_figure},
          {"score", row.score},
          {"score_value", ScoreOf(row)},
          {"at_most", row.at_most.value_or(NAN)},
          {"at_least", row.at_least.value_or(NAN)},
          {"verdict", Verdict(row)},
          {"note", row.note}};
}

Row ToRow(const Json& json) {
  const auto number = [&](const char* key) {
    return json.at(key).is_null() ? std::nullopt : std::optional(json.at(key).get<double>());
  };
  return {.name = json.at("name"),
          .unit = json.at("unit"),
          .figure = number("figure").value_or(NAN),
          .peer = json.at("peer"),
          .peer_figure = number("peer_figure").value_or(NAN),
          .score = json.at("score"),
          .at_most = number("at_most"),
          .at_least = number("at_least"),
          .note = json.at("note")};
}

// An error's text need not be UTF-8.
std::string Dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

void Emit(const Row& row) { std::cout << Dump(ToJson(row)) << '\n' << std::flush; }

void EmitCurve(Curve curve) {
  std::erase_if(curve.points, [](const auto& point) { return std::isnan(point.second); });
  std::cout << Dump(curve) << '\n' << std::flush;
}

void EmitFailure(const std::string& message) { std::cout << Dump(message) << '\n' << std::flush; }

void EmitSkipped(const std::string& message) {
  std::cout << Dump({{"skipped", message}}) << '\n' << std::flush;
}

void Attempt(const std::string& title, const std::function<void()>& measure) {
  try {
    measure();
  } catch (const std::exception& error) {
    EmitFailure(title + ": " + error.what());
  }
}

void Results::Add(const std::string& section, const std::string& line) {
  const Json json = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (json.contains("skipped")) {
    skipped_rows.push_back(section + ": " + json.at("skipped").get<std::string>());
  } else if (json.contains("points")) {
    curves.push_back(json.get<Curve>());
  } else if (json.is_object()) {
    rows.push_back(ToRow(json));
  } else {
    failures.push_back(section + ": " + (json.is_string() ? json.get<std::string>() : line));
  }
}

void Results::PrintTable(std::ostream& out, size_t first_row) const {
  const std::span<const Row> shown = std::span(rows).subspan(first_row);
  if (shown.empty()) return;
  using Line = std::array<std::string, 7>;
  std::vector<Line> lines = {{"work", "stfd", "peer", "", "result", "target", ""}};
  for (const Row& row : shown) {
    const bool compared = !row.peer.empty();
    lines.push_back({row.name, Quantity(row.figure, row.unit), row.peer,
                     compared ? Quantity(row.peer_figure, row.unit) : "",
                     compared ? Quantity(ScoreOf(row), ScoreUnit(row)) : "", Target(row),
                     Verdict(row)});
  }
  std::array<size_t, std::tuple_size_v<Line>> widths{};
  for (const Line& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }

  out << '\n';
  for (const Line& line : lines) {
    std::string text;
    for (size_t i = 0; i < line.size(); ++i) text += std::format("{:<{}}", line[i], widths[i] + 2);
    out << text.substr(0, text.find_last_not_of(' ') + 1) << '\n';
  }
  out << '\n';
  for (const Row& row : shown) {
    if (!row.note.empty()) out << row.name << ": " << row.note << '\n';
  }
}

void Results::PrintSummary(std::ostream& out) const {
  out << "\nMeasured on " << device << "; figures are medians unless they say otherwise\n";
  for (const Skipped& each : skipped) {
    out << "Skipped without a GPU: " << each.section << " (" << each.rows << ")\n";
  }
  for (const std::string& each : skipped_rows) out << "Skipped in " << each << '\n';
  for (const std::string& failure : failures) out << "FAILED " << failure << '\n';
}

void Results::PrintJson(std::ostream& out) const {
  Json json = {{"device", device},         {"rows", Json::array()},        {"curves", curves},
               {"skipped", Json::array()}, {"skipped_rows", skipped_rows}, {"failures", failures}};
  for (const Row& row : rows) json["rows"].push_back(ToJson(row));
  for (const Skipped& each : skipped) json["skipped"].push_back(each.section);
  out << Dump(json, 2) << '\n';
}

}  // namespace stfd::bench
