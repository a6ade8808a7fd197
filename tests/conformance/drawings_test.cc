#include <algorithm>
#include <string>
#include <vector>

#include "tests/conformance/conformance.h"

namespace stfd::test {
namespace {

// DOT text, taken apart as Graphviz's scanner would.
class Dot {
 public:
  explicit Dot(const std::string& text) {
    int depth = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      structure_ += text[at];
      depth += (text[at] == '{') - (text[at] == '}');
      if (text[at] != '"') continue;
      Quoted& quoted = strings_.emplace_back("", depth);
      while (text.at(++at) != '"') {
        if (text[at] == '\\') quoted.text += text[at++];
        quoted.text += text.at(at);
      }
    }
    EXPECT_EQ(depth, 0) << text;
    EXPECT_TRUE(structure_.starts_with("digraph")) << text;
  }

  // Without what is quoted.
  const std::string& structure() const { return structure_; }

  uint32_t Count(const std::string& symbol) const {
    uint32_t count = 0;
    for (size_t at = 0; (at = structure_.find(symbol, at)) != std::string::npos; ++at) ++count;
    return count;
  }

  // The first quoted text that contains `part`, or an empty one.
  std::string TextWith(const std::string& part) const { return Find(part).text; }
  // How many braces are open around that.
  int DepthOf(const std::string& part) const { return Find(part).depth; }

  uint32_t CountTexts(const std::string& part) const {
    return std::ranges::count_if(strings_,
                                 [&](const Quoted& each) { return Contains(each.text, part); });
  }

 private:
  struct Quoted {
    std::string text;
    int depth = 0;
  };

  Quoted Find(const std::string& part) const {
    const auto found = std::ranges::find_if(
        strings_, [&](const Quoted& each) { return Contains(each.text, part); });
    return found == strings_.end() ? Quoted() : *found;
  }

  std::string structure_;
  std::vector<Quoted> strings_;
};

TEST_P(Conformance, ADrawingShowsTasksModesTransfersAndEdgesAndRunsNothing) {
  for (const Transport transport : kTransports) {
    Client session = daemon().Connect({.transport = transport});
    const auto far = HostOnly(session, Ints{1, 2});
    const auto near = session.zeros<int32_t>({2});
    const auto total = Single(session, 0);
    Graph graph("the whole");
    const Data x = graph.data<int32_t>("input", {2});
    const Data y = graph.data<int32_t>("output", {2});
    graph.fill(y, 1).label("first step");
    AddEach(graph, x, y).on(device()).label("second step");
    Reduce(graph, y, reduce(total, Reduction::kSum)).label("third step");
    const Prepared prepared = session.prepare(graph, {{"input", far}, {"output", near}});

    const Dot dot(prepared.draw());
    EXPECT_EQ(near.to_vector(), Ints(2, 0));
    EXPECT_PRED2(Contains, dot.structure() + dot.TextWith("the whole"), "the whole");
    EXPECT_PRED2(Contains, dot.TextWith("first step"), "write");
    for (const char* part : {"read", "input", "rw", "output"})
      EXPECT_PRED2(Contains, dot.TextWith("second step"), part);
    EXPECT_PRED2(Contains, dot.TextWith("third step"), "sum");
    EXPECT_EQ(dot.CountTexts("transfer"), 1U);
    EXPECT_EQ(dot.Count("->"), prepared.launch().wait().edges);

    const auto other = session.zeros<int32_t>({2});
    EXPECT_EQ(Dot(prepared.draw({{"input", other}})).CountTexts("transfer"), 0U);
    EXPECT_TRUE(Refused({}, [&] { prepared.draw({{"input", total}}); }));
  }
}

TEST_P(Conformance, SectionsLoopsAndCallsEncloseTheirTasks) {
  const auto x = client().zeros<int32_t>({1});
  Graph callee("a callee");
  callee.fill(callee.data<int32_t>("x", {1}), 1).label("called");
  Graph graph;
  graph.fill(x, 1).label("before");
  graph.section("outer part", [&] {
    graph.fill(x, 2).label("one deep");
    graph.section("inner part", [&] { graph.fill(x, 3).label("two deep"); });
    graph.section("empty part", [] {});
    graph.call(callee, {{"x", x}});
  });
  graph.repeat(2, [&] { graph.fill(x, 4).label("repeated"); }).label("a loop");
  graph.fill(x, 5).label("behind");

  const Dot dot(client().draw(graph));
  for (const auto& [text, depth] : {std::pair{"before", 1},
                                    {"outer part", 2},
                                    {"one deep", 2},
                                    {"inner part", 3},
                                    {"two deep", 3},
                                    {"a callee", 3},
                                    {"called", 3},
                                    {"repeated", 2},
                                    {"behind", 1}}) {
    EXPECT_EQ(dot.DepthOf(text), depth) << text;
  }
  EXPECT_GT(dot.CountTexts("a loop"), 0U);
}

TEST_P(Conformance, NoNameCanBreakOutOfItsQuotes) {
  const auto x = client().zeros<int32_t>({1});
  const auto draw = [&](const std::string& name) {
    Graph graph(name);
    graph.section(name, [&] { graph.fill(graph.data<int32_t>(name, {1}), 1).label(name); });
    return Dot(client().prepare(graph, {{name, x}}).draw());
  };
  const std::string harmless = draw("harmless").structure();
  for (const std::string& name :
       {std::string("\"]; a -> b; c [label=\""), std::string("ends in \\"), std::string("\\\" }"),
        std::string("two\nlines\r"), std::string("<b>{a|b}</b> /* //"),
        std::string("nul\0nul", 7)}) {
    const Dot dot = draw(name);
    EXPECT_EQ(dot.structure(), harmless) << name;
    EXPECT_EQ(dot.CountTexts(std::string(1, '\0')), 0U) << "Graphviz would stop reading there";
  }
  EXPECT_GT(draw("größe").CountTexts("größe"), 0U);
  EXPECT_GT(draw("a\\N").CountTexts("a\\\\N"), 0U) << "Graphviz would put in the node's name";
}

TEST_P(Conformance, ATimedDrawingRunsTheGraphOnceAndGivesEachNodeATime) {
  const auto x = HostOnly(client(), Ints{1});
  Graph graph;
  AddTo(graph, x, 10).label("once");
  graph.repeat(3, [&] { AddTo(graph, x, 100).label("thrice"); });
  const auto has_time = [](const std::string& text) {
    return std::ranges::any_of(std::array{" ns", " µs", " us", " ms"},
                               [&](const char* unit) { return Contains(text, unit); });
  };
  const Dot plain(client().draw(graph));
  const Dot timed(client().draw(graph, Drawing::kTimed));
  for (const char* node : {"once", "thrice", "transfer"}) {
    EXPECT_FALSE(has_time(plain.TextWith(node))) << plain.TextWith(node);
    EXPECT_TRUE(has_time(timed.TextWith(node))) << timed.TextWith(node);
  }
  EXPECT_EQ(x.to_vector(), Ints{311});
}

TEST_P(Conformance, SectionsNestSixtyFourDeep) {
  const auto x = client().zeros<int32_t>({1});
  const auto draw = [&](int depth) {
    Graph graph;
    const std::function<void()> nest = [&] {
      if (depth-- == 0) {
        graph.fill(x, 1).label("innermost");
      } else {
        graph.section("level", nest);
      }
    };
    nest();
    return Dot(client().draw(graph));
  };
  EXPECT_EQ(draw(64).DepthOf("innermost"), 65);
  EXPECT_TRUE(OneOver(64, [&] { draw(65); }));
}

TEST_P(Conformance, AGraphTooLargeToDrawIsRefusedWithTheFigures) {
  const auto x = client().zeros<int32_t>({1});
  Graph graph;
  for (int task = 0; task < 20'001; ++task) graph.fill(x, 1);
  EXPECT_TRUE(OneOver(20'000, [&] { client().draw(graph); }));
}

}  // namespace
}  // namespace stfd::test
