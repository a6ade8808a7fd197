#include "daemon/calls/inline_calls.h"

#include <string>
#include <utility>
#include <vector>

#include "daemon/base/testing.h"
#include "daemon/ir/limits.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"

namespace stfd {
namespace {

using google::protobuf::TextFormat;
using ::testing::ElementsAre;

v1::GraphDef Parse(const std::string& text) {
  v1::GraphDef graph;
  CHECK(TextFormat::ParseFromString(text, &graph)) << text;
  return graph;
}

std::string Print(const v1::GraphDef& graph) {
  std::string text;
  CHECK(TextFormat::PrintToString(graph, &text));
  return text;
}

v1::GraphDef Inlined(v1::GraphDef graph) {
  CHECK_OK(InlineCalls(graph));
  return graph;
}

absl::Status Inline(v1::GraphDef graph) { return InlineCalls(graph); }

auto PassesLimit(const char* what) { return FailsWith(ErrorKind::kLimitExceeded, what); }

// Calls `leaf`, which takes no arguments, `calls` to the power of `depth` times.
v1::GraphDef Nested(v1::GraphDef leaf, int depth, int calls = 2) {
  v1::GraphDef graph;
  *graph.add_subgraphs() = std::move(leaf);
  for (int level = 0; level < depth; ++level) {
    v1::GraphDef& caller = level + 1 < depth ? *graph.add_subgraphs() : graph;
    caller.add_operations()->mutable_call()->set_subgraph(level);
    for (int call = 0; call < calls; ++call) caller.add_tasks();
  }
  return graph;
}

// One call that passes the graph's only slot for the subgraph's only slot.
v1::GraphDef Passing(const std::string& given, const std::string& wanted) {
  return Parse("slots {" + given + "} subgraphs { slots { name: 'a' " + wanted +
               "} } operations { call { slots: 0 } } tasks { arguments: 0 }");
}

constexpr const char* kSumWithTemporary = R"(
  slots { name: 'x' data { type: DATA_TYPE_FLOAT32 shape { slot: 1 } } }
  slots { name: 'n' size { type: DATA_TYPE_INT32 } }
  slots { name: 'y' data { type: DATA_TYPE_FLOAT32 shape { slot: 1 } shape { constant: 2 } } }
  slots { size { arithmetic { op: OPERATOR_ADD left { slot: 1 } right { constant: 1 } } } }
  slots { name: 't' temporary { type: DATA_TYPE_FLOAT32 shape { slot: 3 } } }
  slots { token {} }
  slots { size { stride { slot: 2 axis: 1 } } }
  operations { parallel_for { source: 's' box { end { slot: 3 } } } }
  tasks { arguments: [4, 0, 6] tokens { slot: 5 mode: ACCESS_MODE_WRITE } })";

v1::GraphDef CallingSum() {
  return Parse(R"(
    slots { name: 'b' data { type: DATA_TYPE_FLOAT32 shape {} shape {} } }
    slots { name: 'a' data { type: DATA_TYPE_FLOAT32 shape {} } }
    operations { call { slots: [2, 0] } }
    tasks { arguments: [0, 1] }
    device_quota_bytes: 9
    subgraphs { device_quota_bytes: 1 )" +
               std::string(kSumWithTemporary) + "}");
}

TEST(InlineCalls, LeavesAGraphWithoutCallsToTheDecoder) {
  const v1::GraphDef graph = Parse("operations { copy {} } tasks { operation: 7 arguments: 9 }");
  EXPECT_EQ(Print(Inlined(graph)), Print(graph));
}

TEST(InlineCalls, AppendsPrivateSlotsAndChecksTheDeclaredShapes) {
  EXPECT_EQ(Print(Inlined(CallingSum())), Print(Parse(R"(
    slots { name: 'b' data { type: DATA_TYPE_FLOAT32 shape {} shape {} } }
    slots { name: 'a' data { type: DATA_TYPE_FLOAT32 shape {} } }
    slots { size { type: DATA_TYPE_INT32 extent { slot: 1 } } }
    slots { size { arithmetic { op: OPERATOR_ADD left { slot: 2 } right { constant: 1 } } } }
    slots { temporary { type: DATA_TYPE_FLOAT32 shape { slot: 3 } } }
    slots { token {} }
    slots { size { stride { slot: 0 axis: 1 } } }
    slots { size { extent { slot: 0 } } }
    slots { size { arithmetic { op: OPERATOR_SAME left { slot: 7 } right { slot: 2 } } } }
    slots { size { extent { slot: 0 axis: 1 } } }
    slots { size { arithmetic { op: OPERATOR_SAME left { slot: 9 } right { constant: 2 } } } }
    operations { parallel_for { source: 's' box { end { slot: 3 } } } }
    tasks { arguments: [4, 1, 6] tokens { slot: 5 mode: ACCESS_MODE_WRITE } }
    device_quota_bytes: 9)")));
}

TEST(InlineCalls, AListedSizeIsCheckedAgainstEveryShape) {
  EXPECT_EQ(Print(Inlined(Parse(R"(
    slots { size {} } slots { temporary { type: DATA_TYPE_BOOL shape { constant: 4 } } }
    operations { call { slots: [0, 1] } } tasks { arguments: [0, 1] }
    subgraphs { slots { size {} } slots { data { type: DATA_TYPE_BOOL shape { slot: 0 } } } })"))),
            Print(Parse(R"(
    slots { size {} } slots { temporary { type: DATA_TYPE_BOOL shape { constant: 4 } } }
    slots { size { extent { slot: 1 } } }
    slots { size { arithmetic { op: OPERATOR_SAME left { slot: 2 } right { slot: 0 } } } })")));
}

TEST(InlineCalls, CallsShareOnlyOperationsThatReferToNoSlots) {
  const v1::GraphDef graph = Inlined(Nested(Parse(R"(
    slots { size { arithmetic { op: OPERATOR_ADD left { constant: 1 } right { constant: 1 } } } }
    operations { repeat { count { slot: 0 } } } operations { map {} } operations { copy {} }
    tasks { operation: 0 } tasks { operation: 1 } tasks { operation: 0 })"),
                                            1));
  std::vector<uint32_t> operations;
  for (const v1::Task& task : graph.tasks()) operations.push_back(task.operation());
  EXPECT_THAT(operations, ElementsAre(0, 1, 0, 2, 1, 2));
  ASSERT_EQ(graph.operations_size(), 3);
  EXPECT_EQ(graph.operations(2).repeat().count().slot(), 1U);
}

TEST(InlineCalls, BodiesCountInlinedTasks) {
  const v1::GraphDef graph = Inlined(Parse(R"(
    subgraphs {}
    subgraphs { operations { repeat {} } operations { map {} } operations { call {} }
                tasks { body: 2 } tasks { operation: 1 } tasks { operation: 2 }
                tasks { operation: 1 } }
    operations { repeat {} } operations { call { subgraph: 1 } } operations { call {} }
    tasks { body: 3 } tasks { operation: 1 } tasks { body: 1 } tasks { operation: 1 }
    tasks { body: 1 } tasks { operation: 2 })"));
  std::vector<uint32_t> bodies;
  for (const v1::Task& task : graph.tasks()) bodies.push_back(task.body());
  EXPECT_THAT(bodies, ElementsAre(7, 1, 0, 0, 3, 1, 0, 0, 0));
}

TEST(InlineCalls, AnArrayOfRankZeroIsReadWhereTheCalleeTakesAScalar) {
  const std::string slots = R"(
    slots { data { type: DATA_TYPE_INT8 } } slots { scalar { type: DATA_TYPE_INT8 } })";
  EXPECT_EQ(Print(Inlined(Parse(slots + R"(
    subgraphs { slots { scalar { type: DATA_TYPE_INT8 } }
                operations { map {} parameters {} } operations { kernel {} parameters {} }
                tasks { arguments: 0 } tasks { operation: 1 arguments: 0 } }
    subgraphs { slots { scalar { type: DATA_TYPE_INT8 } }
                operations { call { slots: 0 } } tasks { arguments: 0 } }
    operations { call { subgraph: 1 slots: 0 } }
    tasks { arguments: 0 } tasks { arguments: 1 })"))),
            Print(Parse(slots + R"(
    operations { map {} parameters { mode: ACCESS_MODE_READ } }
    operations { kernel {} parameters { mode: ACCESS_MODE_READ by_value: true } }
    operations { map {} parameters {} } operations { kernel {} parameters {} }
    tasks { arguments: 0 } tasks { operation: 1 arguments: 0 }
    tasks { operation: 2 arguments: 1 } tasks { operation: 3 arguments: 1 })")));
}

TEST(InlineCalls, ArgumentsHaveTheDeclaredKindTypeAndRank) {
  const std::vector<std::string> slots = {"data { type: DATA_TYPE_INT64 }",
                                          "data { type: DATA_TYPE_INT32 }",
                                          "data { type: DATA_TYPE_INT64 shape {} }",
                                          "scalar { type: DATA_TYPE_INT64 }",
                                          "scalar { type: DATA_TYPE_FLOAT64 }",
                                          "scalar { struct_bytes: 8 }",
                                          "scalar { struct_bytes: 4 }",
                                          "size {}",
                                          "size { type: DATA_TYPE_INT32 }",
                                          "token {}"};
  for (size_t given = 0; given < slots.size(); ++given) {
    for (size_t wanted = 0; wanted < slots.size(); ++wanted) {
      SCOPED_TRACE(slots[given] + " for " + slots[wanted]);
      const absl::Status status = Inline(Passing(slots[given], slots[wanted]));
      if (given == wanted || (wanted == 3 && (given == 0 || given == 7))) {
        EXPECT_TRUE(status.ok()) << status;
      } else {
        EXPECT_THAT(status, IsInvalid("its slot \"a\" is "));
      }
    }
  }
}

TEST(InlineCalls, RefusesWhatIsMalformed) {
  const std::string call = " operations { call {} } tasks {}";
  const std::string tokens = "slots { token {} } subgraphs { slots { token {} } } ";
  const std::vector<std::pair<std::string, const char*>> cases = {
      {call, "there is no subgraph 0"},
      {"subgraphs {" + call + "}" + call, "not an earlier one"},
      {"subgraphs { subgraphs {} }", "only the outermost graph has subgraphs"},
      {"subgraphs {} operations { call {} places { host {} } } tasks {}", "has no places"},
      {"subgraphs {} operations { call {} } tasks { body: 1 } tasks {}", "only a loop has a body"},
      {tokens + "operations { call {} } tasks { tokens {} }", "cannot use tokens"},
      {tokens + "operations { call {} } tasks { arguments: 0 }", "lists 0 slots"},
      {tokens + "operations { call { slots: 1 } } tasks { arguments: 0 }", "it has no slot 1"},
      {tokens + "operations { call { slots: 0 } } tasks { arguments: 1 }", "there is no slot 1"},
      {tokens + "operations { call { slots: [0, 0] } } tasks { arguments: [0, 0] }", "twice"},
      {"subgraphs { slots { name: 'x' data {} } }" + call, "nothing is given for its slot \"x\""},
      {"subgraphs { slots { size {} } }" + call, "nothing is given for its slot 0"},
      {"subgraphs { slots {} }", "no known kind"},
      {"subgraphs { tasks {} }", "there is no operation 0"},
      {"subgraphs { slots { temporary { shape { slot: 1 } } } slots { size {} } }", "an earlier"},
      {"subgraphs { slots { size { arithmetic { right { slot: 0 } } } } }", "an earlier"},
      {"subgraphs { slots { data {} } slots { size { extent {} } } }", "with an axis 0"},
      {"subgraphs { slots { scalar {} } operations { copy {} } tasks { arguments: [0, 0] } }",
       "is a scalar"},
      {"subgraphs { operations { repeat {} } tasks { body: 1 } }" + call + " tasks {}",
       "reaches past"},
      {"subgraphs {} operations { repeat {} } tasks { body: 1 } tasks { body: 1 } tasks {}",
       "reaches past"},
      // These indices would become valid once the call has added its slot.
      {tokens + call + " operations { map {} } tasks { operation: 1 arguments: 1 }", "no slot 1"},
      {tokens + call + " operations { map {} } tasks { operation: 1 tokens { slot: 1 } }",
       "no slot 1"},
      {tokens + call + " operations { repeat { count { slot: 1 } } } tasks { operation: 1 }",
       "not a size slot"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(Inline(Parse(text)), IsInvalid(message)) << text;
  EXPECT_THAT(Inline(Passing("temporary {}", "temporary {}")), IsInvalid("is a temporary"));
  EXPECT_THAT(Inline(Passing("size {}", "size { arithmetic {} }")), IsInvalid("has a formula"));
}

TEST(InlineCalls, ErrorsNumberTasksAsIfInlined) {
  const std::string subgraphs = R"(
    subgraphs { operations { map {} } tasks {} tasks {} tasks {} }
    subgraphs { operations { call {} } tasks {} tasks { operation: 5 } })";
  const absl::Status called = Inline(Parse(subgraphs + R"(
    operations { call {} } operations { call { subgraph: 1 } }
    tasks {} tasks {} tasks { operation: 1 })"));
  EXPECT_THAT(called, IsInvalid("subgraph 1: there is no operation 5"));
  EXPECT_EQ(NumberOf(called, Detail::kTask), 9U);
  const absl::Status uncalled = Inline(Parse(subgraphs));
  EXPECT_THAT(uncalled, IsInvalid("subgraph 1: there is no operation 5"));
  EXPECT_EQ(NumberOf(uncalled, Detail::kTask), std::nullopt);
}

// Each of these would take years or terabytes to inline.
TEST(InlineCalls, RefusesExponentialNesting) {
  const v1::GraphDef three_tasks = Parse("operations { map {} } tasks {} tasks {} tasks {}");
  EXPECT_THAT(Inline(Nested(three_tasks, 80)), PassesLimit("tasks in a graph"));
  EXPECT_THAT(Inline(Nested({}, 80)), PassesLimit("calls in a graph"));
  EXPECT_THAT(Inline(Nested(Parse("slots { token {} } slots { token {} } slots { token {} }"), 80)),
              PassesLimit("slots in a graph"));

  v1::GraphDef leaf = Parse(R"(
    slots { size { arithmetic {} } }
    operations { parallel_for { box { end { slot: 0 } } } } tasks {})");
  v1::GraphDef arguments = leaf;
  arguments.mutable_tasks(0)->mutable_arguments()->Resize(100, 0);
  EXPECT_THAT(Inline(Nested(arguments, 80)), PassesLimit("arguments in a graph"));
  v1::GraphDef places = leaf;
  for (int place = 0; place < 100; ++place) places.mutable_operations(0)->add_places();
  EXPECT_THAT(Inline(Nested(places, 80)), PassesLimit("places"));
  leaf.mutable_operations(0)->mutable_parallel_for()->set_source(std::string(1 << 20, ' '));
  EXPECT_THAT(Inline(Nested(leaf, 16)), PassesLimit("bytes in a graph"));
}

TEST(InlineCalls, ALargeSourceThatCallsShareCountsOnce) {
  v1::GraphDef leaf = Parse("operations { map {} } tasks {}");
  leaf.mutable_operations(0)->mutable_map()->set_source(std::string(1 << 20, ' '));
  const v1::GraphDef graph = Inlined(Nested(leaf, 10));
  EXPECT_EQ(graph.tasks_size(), 1024);
  EXPECT_EQ(graph.operations_size(), 1);
}

TEST(InlineCalls, CountsInAdvanceExactlyTheSlotsThatItAdds) {
  v1::GraphDef graph = CallingSum();
  const uint64_t own = graph.slots_size();
  const uint64_t per_call = Inlined(graph).slots_size() - own;
  const uint64_t calls = (limits::kSlots - own) / per_call + 1;
  while (std::cmp_less(graph.tasks_size(), calls)) *graph.add_tasks() = graph.tasks(0);
  const absl::Status status = InlineCalls(graph);
  EXPECT_EQ(NumberOf(status, Detail::kLimitSize), own + calls * per_call);
  EXPECT_EQ(NumberOf(status, Detail::kTask), calls - 1);
}

TEST(InlineCalls, DeepNestingNeedsNoStack) {
  const v1::GraphDef leaf = Parse("operations { map {} } tasks {}");
  EXPECT_EQ(Print(Inlined(Nested(leaf, 100'000, 1))), Print(leaf));
}

}  // namespace
}  // namespace stfd
