// What only a client without the C++ library can send: subgraphs, and malformed fields.
#include <algorithm>

#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum v1::ErrorCode;

// Slots 0 to 5 and operations 0 to 2, to which a case adds.
constexpr const char* kBasics = R"(
    slots { size {} }
    slots { data { type: DATA_TYPE_UINT8 shape { slot: 0 } } }
    slots { scalar { type: DATA_TYPE_UINT8 } }
    slots { data { type: DATA_TYPE_UINT8 } }
    slots { token {} }
    slots { temporary { type: DATA_TYPE_UINT8 shape { slot: 0 } } }
    operations { fill {} }
    operations { repeat { count { constant: 2 } } }
    operations { while_loop { max_rounds { constant: 2 } } }
)";

// Fills its slot 1 with its slot 2, by way of a temporary and under the token in its slot 3.
constexpr const char* kRelay = R"(
    subgraphs {
      slots { size {} }
      slots { data { type: DATA_TYPE_UINT8 shape { slot: 0 } } }
      slots { scalar { type: DATA_TYPE_UINT8 } }
      slots { token {} }
      slots { temporary { type: DATA_TYPE_UINT8 shape { slot: 0 } } }
      operations { fill {} }
      operations { copy {} }
      tasks { arguments: [4, 2] }
      tasks { operation: 1 arguments: [4, 1] tokens { slot: 3 mode: ACCESS_MODE_WRITE } }
    }
)";

class ModelTest : public SessionTest {
 protected:
  // Slot 1 is bytes 0 and 1, slot 2 is 'a', and slot 3 is byte 4.
  v1::SessionResponse Run(const std::string& more_graph, const std::string& more_prepare = "",
                          const std::string& more_launch = "") {
    return session_.Run(SubmitCommand(Substitute(R"(
        graph { $0 $1 }
        bindings { index: 1 view { buffer: $2 type: DATA_TYPE_UINT8 shape: 2 } }
        bindings { index: 2 scalar { raw: 'a' } }
        bindings { index: 3 view { buffer: $2 offset_bytes: 4 type: DATA_TYPE_UINT8 } } $3)",
                                                 kBasics, more_graph, buffer_, more_prepare),
                                      more_launch));
  }

  void ExpectInvalid(const std::vector<std::string>& graphs, bool names_task) {
    for (const std::string& graph : graphs) {
      const v1::SessionResponse response = Run(graph);
      EXPECT_THAT(response, IsRefused(ERROR_CODE_INVALID_ARGUMENT)) << graph;
      EXPECT_TRUE(!names_task || response.error().has_task()) << graph;
    }
    EXPECT_EQ(Read(session_, buffer_, 5), std::string(5, '\0'));
    EXPECT_THAT(Run("tasks { arguments: [1, 2] }"), IsDone());
  }

  const uint64_t buffer_ = NewBuffer(session_, 5);
};

TEST_F(ModelTest, MalformedLoopsAndTokensAreRefusedByTheirTask) {
  const std::string fill = " tasks { arguments: [1, 2] }";
  ExpectInvalid(
      {
          "tasks { operation: 1 body: 2 }" + fill,
          "tasks { operation: 1 body: 4294967295 }" + fill,
          "tasks { operation: 1 body: 1 } tasks { operation: 1 body: 1 }" + fill,
          "tasks { arguments: [1, 2] body: 1 }" + fill,
          "tasks { operation: 1 arguments: 3 }",
          "tasks { operation: 2 }",
          "tasks { operation: 2 arguments: [3, 3] }",
          "tasks { operation: 2 arguments: 1 }",
          "tasks { operation: 2 arguments: 2 }",
          "tasks { operation: 2 arguments: 4 }",
          "tasks { arguments: [4, 2] }",
          "tasks { arguments: [1, 2] tokens { slot: 4 } }",
          "tasks { arguments: [1, 2] tokens { slot: 4 mode: ACCESS_MODE_REDUCE } }",
          "tasks { arguments: [1, 2] tokens { slot: 3 mode: ACCESS_MODE_READ } }",
          "tasks { arguments: [1, 2] tokens { slot: 6 mode: ACCESS_MODE_READ } }",
      },
      /*names_task=*/true);
}

TEST_F(ModelTest, MalformedOperationsAndSlotsAreRefused) {
  const auto filling = [](const std::string& fields) {
    return "operations { fill {} " + fields + " } tasks { operation: 3 arguments: [1, 2] }";
  };
  const auto mapping = [](const std::string& second, const std::string& fields = "") {
    return Substitute(R"(
        operations { parameters { name: 'x' mode: ACCESS_MODE_READ_WRITE }
                     parameters { name: 's' $0 } map {} $1 }
        tasks { operation: 3 arguments: [1, 3] })",
                      second, fields);
  };
  ExpectInvalid(
      {
          "operations { repeat {} } tasks { operation: 3 }",
          "operations { repeat { count { slot: 1 } } } tasks { operation: 3 }",
          "operations { while_loop {} } tasks { operation: 3 arguments: 3 }",
          ("operations { while_loop { max_rounds { constant: -1 } } } "
           "tasks { operation: 3 arguments: 3 }"),
          "operations { repeat { count { slot: 0 } } places { host {} } } tasks { operation: 3 }",
          filling("places {}"),
          filling("places { host {} } places { host {} }"),
          filling("check_bounds: true"),
          mapping("mode: ACCESS_MODE_REDUCE"),
          mapping("mode: ACCESS_MODE_REDUCE reduction: 99"),
          mapping("mode: ACCESS_MODE_READ reduction: REDUCTION_SUM"),
          mapping("mode: ACCESS_MODE_READ accumulate: true"),
          mapping("mode: ACCESS_MODE_READ by_value: true"),
          mapping("mode: 5"),
          mapping("mode: ACCESS_MODE_READ", "places { host {} } places { host {} } partition: 3"),
          "slots { temporary { type: DATA_TYPE_UINT8 shape {} } }",
          "slots { temporary { shape { constant: 1 } } }",
          "slots { temporary { type: DATA_TYPE_UINT8 shape { constant: -1 } } }",
          "slots { temporary { type: DATA_TYPE_UINT8 shape { slot: 1 } } }",
          "slots { temporary { type: DATA_TYPE_UINT8 shape { slot: 7 } } } slots { size {} }",
          "slots { size { extent { slot: 4 } } }",
      },
      /*names_task=*/false);
}

TEST_F(ModelTest, TemporariesAndTokensCannotBeBound) {
  for (const int slot : {4, 5}) {
    for (const std::string& value :
         {std::string("scalar { integer: 1 }"),
          Substitute("view { buffer: $0 type: DATA_TYPE_UINT8 shape: 2 }", buffer_)}) {
      const std::string binding = Substitute("bindings { index: $0 $1 }", slot, value);
      EXPECT_THAT(Run("", binding), IsRefused(ERROR_CODE_INVALID_ARGUMENT)) << binding;
      EXPECT_THAT(Run("", "", binding), IsRefused(ERROR_CODE_INVALID_ARGUMENT)) << binding;
    }
  }
}

TEST_F(ModelTest, EachCallHasItsOwnSizesTemporariesAndTokensUnlessOneIsListed) {
  const std::string second = Substitute(R"(
      bindings { index: 6 view { buffer: $0 offset_bytes: 2 type: DATA_TYPE_UINT8 shape: 3 } }
      bindings { index: 7 scalar { raw: 'b' } })",
                                        buffer_);
  const auto run = [&](const char* slots, const char* token) {
    return Run(Substitute(R"($0
        slots { data { type: DATA_TYPE_UINT8 shape {} } }
        slots { scalar { type: DATA_TYPE_UINT8 } }
        operations { call { slots: [2, 1 $1] } }
        tasks { operation: 3 arguments: [2, 1 $2] }
        tasks { operation: 3 arguments: [7, 6 $2] })",
                          kRelay, slots, token),
               second)
        .done()
        .report();
  };
  const v1::LaunchReport apart = run("", "");
  EXPECT_EQ(Read(session_, buffer_, 5), "aabbb");
  EXPECT_EQ(apart.nodes(), 4U);
  EXPECT_EQ(apart.edges(), 2U);
  EXPECT_EQ(run(", 3", ", 4").edges(), 3U);
}

TEST_F(ModelTest, ACallCountsAsItsTasksInReportsLabelsAndErrorsButAsOneInABody) {
  const std::string graph = Substitute(R"($0
      subgraphs {
        slots { data { type: DATA_TYPE_UINT8 shape {} } }
        slots { scalar { type: DATA_TYPE_UINT8 } }
        operations { repeat { count { constant: 3 } } }
        operations { call { subgraph: 0 slots: [1, 2] } }
        tasks { body: 1 }
        tasks { operation: 1 arguments: [0, 1] }
      }
      operations { call { subgraph: 1 slots: [0, 1] } }
      tasks { operation: 1 body: 1 }
      tasks { operation: 3 arguments: [1, 2] }
      tasks { operation: 1 body: 1 }
      tasks { arguments: [3, 2] })",
                                       kRelay);
  const v1::SessionResponse response = Run(graph);
  std::vector<std::pair<uint32_t, uint64_t>> loops;
  for (const v1::LoopReport& loop : response.done().report().loops())
    loops.emplace_back(loop.task(), loop.rounds());
  EXPECT_THAT(loops, ElementsAre(testing::Pair(0, 2), testing::Pair(1, 6), testing::Pair(4, 2)));
  EXPECT_EQ(Read(session_, buffer_, 5), std::string("aa\0\0a", 5));

  const v1::Error error =
      Run(graph, "labels { tasks { key: 3 value: 'inner copy' } }",
          Substitute(
              "bindings { index: 1 view { buffer: $0 type: DATA_TYPE_UINT8 shape: 2 strides: 0 } }",
              buffer_))
          .error();
  EXPECT_EQ(error.task(), 3U);
  EXPECT_THAT(error.message(), HasSubstr("inner copy"));
}

TEST_F(ModelTest, MalformedCallsAreRefused) {
  const auto calling = [](const std::string& call, const std::string& task) {
    return Substitute("$0 operations { call { $1 } } tasks { operation: 3 $2 }", kRelay, call,
                      task);
  };
  const auto sized = [&](int size) {
    return calling("slots: [1, 2, 0]", "arguments: [1, 2, 6]") +
           Substitute(R"(slots { size { arithmetic {
               op: OPERATOR_ADD left { constant: $0 } right { constant: 0 } } } })",
                      size);
  };
  ExpectInvalid(
      {
          calling("subgraph: 1 slots: [1, 2]", "arguments: [1, 2]"),
          calling("slots: 1", "arguments: 1"),
          calling("slots: [1, 2]", "arguments: 1"),
          calling("slots: [1, 2]", "arguments: [1, 2, 2]"),
          calling("slots: [1, 2, 2]", "arguments: [1, 2, 2]"),
          calling("slots: [1, 2, 4]", "arguments: [1, 2, 5]"),
          calling("slots: [1, 2, 5]", "arguments: [1, 2, 0]"),
          calling("slots: [1, 2]", "arguments: [1, 6]"),
          calling("slots: [1, 2]", "arguments: [2, 1]"),
          calling("slots: [1, 2]", "arguments: [3, 2]"),
          calling("slots: [1, 2, 3]", "arguments: [1, 2, 3]"),
          calling("slots: [1, 2]", "arguments: [1, 2] body: 1") + "tasks { arguments: [1, 2] }",
          calling("slots: [1, 2]", "arguments: [1, 2] tokens { slot: 4 mode: ACCESS_MODE_READ }"),
          sized(3),
          ("subgraphs { operations { call {} } tasks {} } "
           "operations { call {} } tasks { operation: 3 }"),
          "subgraphs { subgraphs {} } operations { call {} } tasks { operation: 3 }",
          "subgraphs {} operations { call {} places { host {} } } tasks { operation: 3 }",
          ("subgraphs { operations { repeat { count { constant: 1 } } } tasks { body: 1 } } "
           "operations { call {} } tasks { operation: 3 } tasks { arguments: [1, 2] }"),
      },
      /*names_task=*/false);
  EXPECT_THAT(Run(sized(2)), IsDone());
}

TEST_F(ModelTest, CallsThatMultiplyOrGoDeepAreBoundedEvenIfTheyHoldNoTasks) {
  for (const char* innermost : {"", "operations { repeat { count { constant: 0 } } } tasks {}"}) {
    for (const auto& [levels, calls] : {std::pair{60, "tasks {} tasks {}"}, {50'000, "tasks {}"}}) {
      std::string graph = Substitute("subgraphs { $0 }", innermost);
      for (int level = 0; level < levels; ++level)
        graph += Substitute("subgraphs { operations { call { subgraph: $0 } } $1 }", level, calls);
      graph += Substitute("operations { call { subgraph: $0 } } tasks { operation: 3 }", levels);
      const v1::SessionResponse response = Run(graph);
      if (levels == 60 && *innermost != '\0') {
        EXPECT_THAT(response, IsRefused(ERROR_CODE_LIMIT_EXCEEDED));
      } else {
        EXPECT_THAT(response, testing::AnyOf(IsDone(), IsRefused(ERROR_CODE_LIMIT_EXCEEDED)));
      }
    }
  }
}

TEST_F(ModelTest, MalformedSectionsAndDrawingsAreRefused) {
  const std::string fills =
      "tasks { arguments: [1, 2] } tasks { arguments: [1, 2] } tasks { arguments: [1, 2] }";
  for (const char* sections :
       {"{ tasks: 4 }", "{ first_task: 4294967295 tasks: 2 }",
        "[{ tasks: 2 }, { first_task: 1 tasks: 2 }]", "[{ first_task: 1 tasks: 1 }, { tasks: 1 }]",
        "[{ tasks: 1 }, { tasks: 2 }]"}) {
    EXPECT_THAT(Run(fills, Substitute("labels { sections $0 }", sections)),
                IsRefused(ERROR_CODE_INVALID_ARGUMENT))
        << sections;
  }
  for (const std::string& launch :
       {std::string("drawing: 3"),
        Substitute("drawing: DRAWING_ONLY inputs { buffer: $0 data: 'x' }", buffer_),
        Substitute("drawing: DRAWING_ONLY outputs { buffer: $0 size_bytes: 1 }", buffer_)}) {
    EXPECT_THAT(Run(fills, "", launch), IsRefused(ERROR_CODE_INVALID_ARGUMENT)) << launch;
  }
  EXPECT_EQ(Read(session_, buffer_), std::string(1, '\0'));

  // This section ends in the middle of a loop's body, so it cannot be drawn around it.
  const std::string dot =
      Run("tasks { arguments: [1, 2] } tasks { operation: 1 body: 3 }" + fills,
          "labels { sections { name: 'astride' tasks: 3 } }", "drawing: DRAWING_ONLY")
          .done()
          .dot();
  EXPECT_EQ(std::ranges::count(dot, '{'), std::ranges::count(dot, '}'));
}

TEST_F(ModelTest, MalformedSharingAndFenceRequestsAreRefused) {
  const std::string create =
      "create_buffer { size_bytes: 1 home: HOME_DEVICE accessibility: ACCESSIBILITY_DEVICE ";
  for (const std::string& request :
       {create + "keep: true }", create + "wait_for_seal: true }", std::string("open_buffer {}"),
        std::string("drop_buffer {}")}) {
    EXPECT_THAT(session_.Call(request), IsRefused(ERROR_CODE_INVALID_ARGUMENT)) << request;
  }
  const uint64_t fence = session_.Call("create_fence {}").fence().id();
  for (const std::string& request :
       {Substitute("share_buffer { buffer: $0 }", fence), std::string("open_fence { token: 'x' }"),
        std::string("open_buffer { key { name: 'nobody' } }")}) {
    EXPECT_THAT(session_.Call(request), IsRefused(ERROR_CODE_NOT_FOUND)) << request;
  }
  for (const std::string& command : {Substitute("seal { buffer: $0 }", fence),
                                     Substitute("synchronize {} waits { fence: $0 }", buffer_),
                                     Substitute("synchronize {} signals { fence: $0 }", buffer_)}) {
    EXPECT_THAT(session_.Run(command), IsRefused(ERROR_CODE_NOT_FOUND)) << command;
  }
  for (const char* body : {"release { id: $0 }", "seal { buffer: $0 }"}) {
    EXPECT_THAT(session_.Run(Substitute(body, buffer_) + Substitute(" waits { fence: $0 }", fence)),
                IsRefused(ERROR_CODE_INVALID_ARGUMENT));
  }
  EXPECT_THAT(session_.Run(WriteCommand(buffer_, "w")), IsDone());
}

TEST_F(ModelTest, ReadsAndWritesWaitForFencesAndSignalThem) {
  RawSession reader(endpoint_);
  const v1::FenceInfo fence = session_.Call("create_fence {}").fence();
  const std::string token =
      session_.Call(Substitute("share_buffer { buffer: $0 }", buffer_)).shared().token();
  const v1::BufferInfo opened =
      reader.Call(Substitute("open_buffer { key { token: '$0' } }", token)).buffer();
  EXPECT_EQ(opened.size_bytes(), 5U);
  EXPECT_EQ(opened.device(), session_.welcome().devices(0).uuid());
  const uint64_t awaited =
      reader.Call(Substitute("open_fence { token: '$0' }", fence.token())).fence().id();
  const auto read_at = [&](int value) {
    return reader.Post(Substitute("read { buffer: $0 size_bytes: 1 } waits { fence: $1 value: $2 }",
                                  opened.id(), awaited, value));
  };
  const uint64_t first = read_at(1);
  NewBuffer(reader);  // By its answer the read has arrived.
  session_.Post(WriteCommand(buffer_, "w") +
                Substitute(" signals { fence: $0 value: 1 }", fence.id()));
  EXPECT_THAT(reader.Await(first).done().data(), ElementsAre("w"));

  // A signaller that the front refuses, before any engine sees its graph.
  const uint64_t second = read_at(2);
  session_.Post(SubmitCommand("graph { tasks {} }") +
                Substitute(" signals { fence: $0 value: 2 }", fence.id()));
  EXPECT_THAT(reader.Await(second), IsRefused(ERROR_CODE_FENCE_BROKEN));
}

TEST_F(ModelTest, ALaunchWithABadStreamBreaksItsFence) {
  const uint64_t fence = session_.Call("create_fence {}").fence().id();
  EXPECT_THAT(
      session_.Run(Substitute(
          "launch { submit { graph {} } stream {} } signals { fence: $0 value: 1 }", fence)),
      IsRefused(ERROR_CODE_INVALID_ARGUMENT));
  EXPECT_THAT(session_.Run(Substitute("synchronize {} waits { fence: $0 value: 1 }", fence)),
              IsRefused(ERROR_CODE_FENCE_BROKEN));
}

}  // namespace
}  // namespace stfd::test
