// Places, the transfers between them, quotas, splits and checked indices.
#include <algorithm>
#include <atomic>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/admin.h"
#include "tests/conformance/conformance.h"
#include "tests/support/rendezvous.h"

namespace stfd::test {
namespace {

// Transfers, and their 32-bit words.
using Traffic = std::pair<uint32_t, uint64_t>;

Traffic TrafficOf(const Report& report) {
  return {report.transfers, report.transferred_bytes / sizeof(int32_t)};
}

TEST_P(Conformance, OnlyWhatIsReadGoesInAndOnlyWhatIsWrittenComesBack) {
  const auto host = HostOnly(client(), Iota(100));
  const auto mapped = client().host_array<int32_t>({100});
  const auto y = client().zeros<int32_t>({100});
  const auto traffic = [&](const std::function<TaskRef(Graph&)>& add_task) {
    Graph graph;
    add_task(graph).on(device());
    return TrafficOf(Submit(graph));
  };
  const auto ten = y.slice(0, 10);
  EXPECT_EQ(traffic([&](Graph& g) { return AddEach(g, host, y); }), Traffic(1, 100));
  EXPECT_EQ(traffic([&](Graph& g) { return AddEach(g, host.slice(50, 60), ten); }), Traffic(1, 10));
  EXPECT_EQ(traffic([&](Graph& g) { return AddEach(g, host.slice(90, -1, -10), ten); }),
            Traffic(1, 10));
  EXPECT_EQ(traffic([&](Graph& g) { return AddEach(g, host.slice(7, 8).broadcast({10}), ten); }),
            Traffic(1, 1));
  EXPECT_EQ(ValueOf(y), 0 + 50 + 90 + 7);
  EXPECT_EQ(y.to_vector()[9], 9 + 59 + 0 + 7);

  EXPECT_EQ(traffic([&](Graph& g) { return AddTo(g, host.slice(0, 3), 100); }), Traffic(2, 6));
  EXPECT_EQ(traffic([&](Graph& g) { return g.fill(host.slice(2, 6, 2), -1); }), Traffic(1, 2));
  EXPECT_EQ(traffic([&](Graph& g) { return AddTo(g, host.slice(5, 5), 1); }), Traffic(0, 0));
  EXPECT_EQ(Ints(host.span().begin(), host.span().begin() + 6), (Ints{100, 101, -1, 3, -1, 5}));

  EXPECT_EQ(traffic([&](Graph& g) { return AddEach(g, y, mapped); }), Traffic(0, 0));
  EXPECT_EQ(TrafficOf(Submit(CopyGraph(y, host))), Traffic(0, 0));
  EXPECT_EQ(host.to_vector(), mapped.to_vector());
}

TEST_P(Conformance, DataIsCopiedOncePerLaunchAndNoCopyOutlivesIt) {
  const auto x = HostOnly(client(), Ints(8, 1));
  const auto y = HostOnly(client(), Ints(8, 0));
  Graph graph;
  for (int i = 0; i < 3; ++i) AddEach(graph, x, y);
  graph.repeat(2, [&] { AddEach(graph, x, y); });
  const Prepared prepared = client().prepare(graph);
  int value = 0;
  for (const CachePolicy policy :
       {CachePolicy::kAlways, CachePolicy::kAlways, CachePolicy::kNever}) {
    std::ranges::fill(x.span(), ++value);  // Behind the daemon's back.
    std::ranges::fill(y.span(), 100 * value);
    EXPECT_EQ(TrafficOf(prepared.launch({}, {.cache = policy}).wait()), Traffic(3, 24));
    EXPECT_EQ(Ints(y.span().begin(), y.span().end()), Ints(8, 105 * value));
  }
}

TEST_P(Conformance, TransfersDoNotWaitForUnrelatedWork) {
  const auto x = HostOnly(client(), Ints{1});
  Rendezvous rendezvous;
  Graph graph;
  rendezvous.Add(client(), graph, 0, Rendezvous::kTest);
  AddTo(graph, x, 1);
  Future launch = client().submit(graph, {.cache = CachePolicy::kAlways});
  EXPECT_TRUE(Eventually([&] { return std::atomic_ref(x.span()[0]) == 2; }));
  rendezvous.Open();
  launch.wait();
  EXPECT_TRUE(rendezvous.Met(0));
}

TEST_P(Conformance, TasksOnTheHostUseDataFromAnywhere) {
  for (const CachePolicy policy : kBothPaths) {
    const auto on_host = HostOnly(client(), Ints{1, 2});
    const auto on_device = client().array(Ints{10, 20});
    Graph local;
    AddTo(local, on_host, 1).on(Place::host());
    const Report report = Submit(local, policy);
    EXPECT_EQ(report.transfers, 0U);
    EXPECT_EQ(report.device_mask, 0U);

    Graph mixed;
    AddTo(mixed, on_device, 100).on(device());
    AddEach(mixed, on_host, on_device).on(Place::host());
    AddTo(mixed, on_device, 1000).on(device());
    EXPECT_EQ(TrafficOf(Submit(mixed, policy)), Traffic(2, 4));
    EXPECT_EQ(on_device.to_vector(), (Ints{1112, 1123}));
  }
}

TEST_P(Conformance, DataLargerThanTheQuotaIsStreamedThrough) {
  constexpr int kChunks = 16;
  constexpr int64_t kChunk = kWordsPerMiB / 4;
  const auto x = HostOnly(client(), Iota(kChunks * kChunk));
  Graph by_hand;
  for (int i = 0; i < kChunks; ++i) AddTo(by_hand, x.slice(i * kChunk, (i + 1) * kChunk), 1);
  Graph by_split;
  AddTo(by_split, x, 1).split(std::vector<Place>(kChunks, device()));
  for (Graph* graph : {&by_hand, &by_split}) {
    graph->set_device_quota(kMiB);
    for (const CachePolicy policy : kBothPaths) {
      const Report report = Submit(*graph, policy);
      EXPECT_EQ(TrafficOf(report), Traffic(2 * kChunks, 2 * x.size()));
      EXPECT_LE(report.arena_bytes, kMiB);
    }
  }
  EXPECT_TRUE(x.to_vector() == Iota(x.size(), 4));
}

TEST_P(Conformance, WhatIsNeededLastIsEvicted) {
  constexpr int64_t kChunk = kWordsPerMiB / 4;
  const auto x = HostOnly(client(), Ints(3 * kChunk, 1));
  const auto y = client().zeros<int32_t>({kChunk});
  Graph graph;
  for (int i = 0; i < 12; ++i)
    AddEach(graph, x.reshaped({3, kChunk}).select(0, i % 3), y).on(device());
  EXPECT_EQ(Submit(graph).transfers, 3U);
  // With room for two of three, evicting the oldest would miss all twelve times.
  graph.set_device_quota(kMiB / 2);
  EXPECT_EQ(Submit(graph).transfers, 7U);
  EXPECT_TRUE(y.to_vector() == Ints(kChunk, 24));
}

TEST_P(Conformance, LiveTemporariesMayPassTheQuota) {
  constexpr int64_t kChunk = kWordsPerMiB / 4;
  const auto y = client().zeros<int32_t>({kChunk});
  Graph graph;
  graph.set_device_quota(kMiB / 2);
  std::vector<Data> parts;
  for (int value = 1; value <= 16; value *= 2)
    graph.fill(parts.emplace_back(graph.temp<int32_t>({kChunk})), value).on(device());
  for (const Data& part : parts) AddEach(graph, part, y).on(device());
  EXPECT_GE(Submit(graph).transfers, 6U);
  EXPECT_TRUE(y.to_vector() == Ints(kChunk, 31));
}

TEST_P(Conformance, ASplitReductionNeedsRoomForOnlyOnePiece) {
  const auto x = HostOnly(client(), Iota(2000));
  const auto total = Single(client(), 0);
  Graph graph;
  graph.set_device_quota(1024);
  Reduce(graph, x, reduce(total, Reduction::kSum)).split(std::vector<Place>(100, device(0)));
  EXPECT_LE(Submit(graph).arena_bytes, 1024U);
  EXPECT_EQ(ValueOf(total), 1999 * 1000);
}

TEST_P(Conformance, LaunchesWhoseArenasDoNotFitTogetherTakeTurns) {
  constexpr int kLaunches = 6;
  const auto x = client().zeros<int32_t>({kLaunches});
  Graph graph;
  const Data large = graph.temp<int32_t>({device(0).memory_bytes / sizeof(int32_t) * 2 / 5});
  graph.parallel_for({1}, "large(i) = 7; x = large(i);",
                     {{"large", write(large)}, {"x", write(graph.data<int32_t>("x", {}))}});
  const Prepared prepared = client().prepare(graph);
  for (int i = 0; i < kLaunches; ++i) prepared.launch({{"x", x.select(0, i)}});
  client().synchronize();
  EXPECT_EQ(x.to_vector(), Ints(kLaunches, 7));
}

TEST_P(Conformance, OneTaskThatCannotFitTheLowerQuotaIsRefusedWithTheSizes) {
  const TestDaemon own(backend(), {"--device-quota", "2MiB"});
  Client session = own.Connect();
  const auto x = HostOnly(session, Ints(3 * kWordsPerMiB, 0));
  for (const auto& [asked, applied] : {std::pair{0, 2}, {1, 1}, {8, 2}}) {
    Graph graph;
    graph.set_device_quota(asked * kMiB);
    graph.fill(x.slice(0, 1), 1).on(session.devices()[0]);
    graph.fill(x, 1).on(session.devices()[0]).label("greedy");
    const Error error = ErrorOf([&] { session.submit(graph).wait(); });
    EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory);
    EXPECT_EQ(error.details().task, 1U);
    for (const std::string& part :
         {std::string("greedy"), std::to_string(3 * kMiB), std::to_string(applied * kMiB)}) {
      EXPECT_PRED2(Contains, error.what(), part);
    }
  }
  EXPECT_EQ(ValueOf(x), 0);
}

TaskRef AddShift(Graph& graph, const Operand& x, const Operand& y, const Size& count) {
  return graph.parallel_for({count}, "y(i + to) = x(i + from);",
                            {{"x", read(x)},
                             {"y", rw(y)},
                             {"from", graph.param<int64_t>("from", 0)},
                             {"to", graph.param<int64_t>("to", 0)}});
}

TEST_P(Conformance, ACheckedTaskNamesItselfAndTheIndexAndTouchesNothingOutside) {
  for (const Place& place : {Place(device()), Place::host()}) {
    const auto x = client().array(Ints(500, 7));
    const auto y = client().host_array<int32_t>({502});
    Graph graph;
    AddTo(graph, x, 0);
    AddShift(graph, x, y.slice(1, 501), graph.dim("n")).on(place).check_bounds().label("shift");
    const Prepared prepared = client().prepare(graph, {{"n", 500}});
    for (const CachePolicy policy : kBothPaths) {
      const auto refused = [&](const std::vector<Binding>& bindings, const std::string& text) {
        return Refused({ErrorCode::kOutOfBounds, 1, text},
                       [&] { prepared.launch(bindings, {.cache = policy}).wait(); });
      };
      EXPECT_TRUE(refused({{"to", 1}}, "shift"));
      EXPECT_TRUE(refused({{"to", -1}}, "-1"));
      EXPECT_TRUE(refused({{"n", 1}, {"from", 678}}, "678"));
      EXPECT_TRUE(refused({{"n", 1}, {"to", int64_t{1} << 45}}, "35184372088832"));
      EXPECT_TRUE(refused({{"from", -(int64_t{1} << 62)}}, "shift"));
      prepared.launch({}, {.cache = policy}).wait();
      Ints expected(502, 7);
      expected.front() = expected.back() = 0;
      EXPECT_EQ(y.to_vector(), expected);
    }
  }
}

TEST_P(Conformance, EveryAxisIsCheckedInEveryParallelForOfACheckedGraph) {
  const auto x = client().zeros<int32_t>({3, 4});
  Graph graph;
  const auto add = [&](const std::string& name) {
    graph.parallel_for({2, graph.dim(name)}, "x(i, j) = 1;", {{"x", rw(x)}});
  };
  add("earlier");
  graph.check_bounds();
  graph.repeat(3, [&] { add("later"); });
  const Prepared prepared = client().prepare(graph, {{"earlier", 4}, {"later", 4}});
  // Column 4 of rows 0 and 1 would still be in the array's memory.
  EXPECT_TRUE(
      Refused({ErrorCode::kOutOfBounds, 0}, [&] { prepared.launch({{"earlier", 5}}).wait(); }));
  EXPECT_TRUE(
      Refused({ErrorCode::kOutOfBounds, 2}, [&] { prepared.launch({{"later", 5}}).wait(); }));
  prepared.launch().wait();
  EXPECT_EQ(x.to_vector(), (Ints{1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0}));
}

TEST_P(Conformance, ACheckedTaskMayNotIndexAnEmptyArray) {
  const auto none = client().zeros<int32_t>({0});
  const auto y = client().zeros<int32_t>({2});
  Graph graph;
  AddShift(graph, none, y, 2).check_bounds();
  EXPECT_TRUE(Refused({ErrorCode::kOutOfBounds, 0}, [&] { Submit(graph); }));
}

TEST_P(Conformance, PlacesAndChecksAreRefusedWhereTheyMeanNothing) {
  const auto x = client().array(Iota(4));
  const std::vector<Place> twice = {device(), device()};
  const std::vector<std::function<void(Graph&)>> cases = {
      [&](Graph& g) { g.fill(x, 1).split(twice); },
      [&](Graph& g) { g.copy(x.slice(0, 2), x.slice(2, 4)).split(twice); },
      [&](Graph& g) { AddTo(g, x.select(0, 0), 1).split(twice); },
      [&](Graph& g) { AddTo(g, x, 1).check_bounds(); },
      [&](Graph& g) { g.repeat(1, [&] { AddTo(g, x, 1); }).on(device()); },
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    Graph graph;
    AddTo(graph, x, 1);
    EXPECT_TRUE(Refused({.task = 1},
                        [&] {
                          cases[i](graph);
                          Submit(graph);
                        }))
        << "case " << i;
  }
  Graph graph;
  EXPECT_TRUE(OneOver(4096, [&] {
    AddTo(graph, x, 1).split(std::vector<Place>(4097, device()));
    Submit(graph);
  }));
  EXPECT_EQ(x.to_vector(), Iota(4));
}

TEST_P(SeveralDevices, AnUnknownDeviceIsRefusedWithTheKnownOnes) {
  std::vector<std::string> known;
  for (const Device& each : client().devices()) known.push_back(each.uuid);
  ASSERT_EQ(known.size(), backend() == "host" ? 3U : 2U);
  EXPECT_NE(known[0], known[1]);
  EXPECT_EQ(get_cache_stats(daemon().socket()).devices().at(1).device(), known[1]);

  const auto x = client().zeros<int32_t>({2});
  Graph graph;
  AddTo(graph, x, 1);
  AddTo(graph, x, 1).split({device(1), Place::device("GPU-elsewhere")});
  const Error error = ErrorOf([&] { Submit(graph); });
  EXPECT_EQ(error.code(), ErrorCode::kNotFound);
  EXPECT_EQ(error.details().task, 1U);
  EXPECT_EQ(error.details().known_devices, known);
}

TEST_P(SeveralDevices, DataGoesFromEveryHomeToEveryPlaceAndBack) {
  const std::vector<Device> devices = client().devices();
  const uint32_t hops = peers() ? 1 : 2;
  for (const CachePolicy policy : kBothPaths) {
    for (size_t home = 0; home < devices.size(); ++home) {
      for (size_t place = 0; place <= devices.size(); ++place) {
        SCOPED_TRACE(testing::Message() << "from " << home << " to " << place);
        const bool on_host = place == devices.size();
        const uint32_t transfers = 2 * (on_host ? 1 : place == home ? 0 : hops);
        const auto x = client().array(Iota(6), Extents{6}, devices[home]);
        Graph graph;
        AddTo(graph, x.slice(5, -1, -2), 10).on(on_host ? Place::host() : devices[place]);
        const Report report = Submit(graph, policy);
        EXPECT_EQ(x.to_vector(), (Ints{0, 11, 2, 13, 4, 15}));
        EXPECT_TRUE(on_host || (report.device_mask >> place & 1) != 0);
        EXPECT_GE(report.transfers, transfers);  // Strided data may have to be packed first.

        Graph contiguous;
        AddTo(contiguous, x, 100).on(on_host ? Place::host() : devices[place]);
        EXPECT_EQ(TrafficOf(Submit(contiguous, policy)), Traffic(transfers, 6 * transfers));
        EXPECT_EQ(x.to_vector(), (Ints{100, 111, 102, 113, 104, 115}));
      }
    }
  }
}

TEST_P(SeveralDevices, OneSlotTakesMemoryOfEachDeviceInTurn) {
  const Prepared add = client().prepare(AddGraph());
  std::vector<Array<int32_t>> arrays;
  for (const Device& each : client().devices())
    arrays.push_back(client().zeros<int32_t>({5}, each));
  for (int round = 0; round < 2; ++round) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Report report = add.launch({{"x", arrays[i]}, {"a", i + 1}}).wait();
      EXPECT_EQ(report.device_mask, 1U << i);
      EXPECT_EQ(report.transfers, 0U);
    }
  }
  Submit(CopyGraph(arrays[1].slice(0, 2), arrays[0].slice(0, 2)));
  Submit(CopyGraph(arrays[0].slice(4, 0, -3), arrays[1].slice(0, 4, 2)));
  EXPECT_EQ(arrays[0].to_vector(), (Ints{4, 4, 2, 2, 2}));
  EXPECT_EQ(arrays[1].to_vector(), (Ints{2, 4, 4, 4, 4}));
}

TEST_P(SeveralDevices, LaunchesOnDifferentDevicesKeepTheirOrder) {
  const auto x = client().zeros<int32_t>({1000}, device(0));
  const auto y = client().array(Ints(1000, 1), Extents{1000}, device(1));
  Graph there;
  AddEach(there, x, y).on(device(1));
  Graph back;
  AddEach(back, y, x).on(device(0));
  for (int round = 0; round < 20; ++round) {
    client().submit(back);
    client().submit(there);
  }
  EXPECT_EQ(x.to_vector(), Ints(1000, 102'334'155));  // The fortieth Fibonacci number.
}

TEST_P(SeveralDevices, ATaskWithNoPlaceGoesWhereMostOfItsBytesAre) {
  for (const int home : {0, 1}) {
    const auto few = client().array(Ints(3, 5), Extents{3}, device(1 - home));
    const auto many = client().zeros<int32_t>({1000}, device(home));
    Graph graph;
    AddShift(graph, few, many, 3);
    const uint32_t hops = peers() ? 1 : 2;
    EXPECT_EQ(TrafficOf(Submit(graph)), Traffic(hops, 3 * hops));
    EXPECT_EQ(ValueOf(many), 5);
  }
}

TEST_P(SeveralDevices, LargeIndependentTasksAreSpreadByLoad) {
  constexpr int kTasks = 6;
  const auto x = HostOnly(client(), Ints(kTasks * kWordsPerMiB, 0));
  const auto devices_used = [&](int64_t count) {
    Graph graph;
    for (int round = 0; round < 2; ++round) {
      for (int i = 0; i < kTasks; ++i) AddTo(graph, x.slice(i * count, (i + 1) * count), 1);
    }
    const Report report = Submit(graph);
    EXPECT_EQ(report.transfers, 2U * kTasks) << "the second task on each part follows the first";
    return std::popcount(report.device_mask);
  };
  EXPECT_EQ(devices_used(kWordsPerMiB), std::ssize(client().devices()));
  EXPECT_TRUE(x.to_vector() == Ints(x.size(), 2));
  EXPECT_EQ(devices_used(16), 1);
}

TEST_P(SeveralDevices, EachPieceGetsTheRowsOfItsPartition) {
  const auto addresses = client().zeros<int64_t>({9}, device(0));
  const auto run = [&](const std::vector<Place>& places, Partition partition) {
    Graph graph;
    graph
        .parallel_for({Range(1, 9)}, "y(i) = reinterpret_cast<int64_t>(&y(i));",
                      {{"y", rw(addresses)}})
        .split(places, partition);
    Submit(graph);
    return addresses.to_vector();
  };
  const Place home = device(0);
  const Place away = device(1);
  const std::vector<int64_t> in_place = run({home, home}, Partition::kBlocked);
  // A row that ran on another device saw the address of a copy.
  const auto rows_away = [&](const std::vector<Place>& places, Partition partition) {
    const std::vector<int64_t> seen = run(places, partition);
    Ints rows;
    for (int row = 0; row < 9; ++row) {
      if (seen[row] != in_place[row]) rows.push_back(row);
    }
    return rows;
  };
  EXPECT_EQ(rows_away({home, away, home}, Partition::kBlocked), (Ints{4, 5, 6}));
  EXPECT_EQ(rows_away({home, home, away}, Partition::kBlocked), (Ints{7, 8}));
  EXPECT_EQ(rows_away({home, away, home}, Partition::kCyclic), (Ints{2, 5, 8}));
  EXPECT_EQ(rows_away({home, home, away}, Partition::kCyclic), (Ints{3, 6}));
}

TEST_P(SeveralDevices, ASplitMapCarriesOnlyEachPiecesRowsAndMayHaveEmptyPieces) {
  for (const Partition partition : {Partition::kBlocked, Partition::kCyclic}) {
    for (const int count : {1001, 2, 1, 0}) {
      const auto x = HostOnly(client(), Iota(count, 1));
      const auto total = Single(client(), -1);
      const std::vector<Place> places = {device(1), device(0), device(1)};
      Graph graph;
      AddTo(graph, x, 1).split(places, partition);
      const Report report = Submit(graph);
      EXPECT_EQ(TrafficOf(report), Traffic(2 * std::min(count, 3), 2 * count));
      EXPECT_EQ(report.device_mask, count == 0 ? 0U : count == 1 ? 2U : 3U);

      Reduce(graph, x, reduce(total, Reduction::kSum))
          .split({device(0), Place::host(), device(1)}, partition);
      Submit(graph);
      EXPECT_EQ(x.to_vector(), Iota(count, 3));
      EXPECT_EQ(ValueOf(total), count * (count + 5) / 2);
    }
  }
}

TEST_P(SeveralDevices, APieceReadsAnyRowButWritesOnlyItsOwn) {
  for (const Partition partition : {Partition::kBlocked, Partition::kCyclic}) {
    const auto x = client().array(Iota(10));
    const auto y = client().zeros<int32_t>({7});
    Graph graph;
    AddShift(graph, x, y, 6).split({device(0), device(1)}, partition).label("pieces");
    const Prepared prepared = client().prepare(graph);
    // Also a row of the same piece is another row.
    for (const int to : {1, 2, -1}) {
      EXPECT_TRUE(Refused({ErrorCode::kOutOfBounds, 0, "pieces"},
                          [&] { prepared.launch({{"to", to}}).wait(); }));
    }
    y.write(Ints(7, -1));
    prepared.launch({{"from", 4}}).wait();
    EXPECT_EQ(y.to_vector(), (Ints{4, 5, 6, 7, 8, 9, -1}));

    Graph too_long;
    AddShift(too_long, x, y, 10).split({device(0), device(1)}, partition);
    const ErrorCode code = ErrorOf([&] { Submit(too_long); }).code();
    EXPECT_TRUE(code == ErrorCode::kOutOfBounds || code == ErrorCode::kInvalidArgument);
  }
}

}  // namespace
}  // namespace stfd::test
