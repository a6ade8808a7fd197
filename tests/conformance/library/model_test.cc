// Library tasks are tasks like any other.
#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/samples.h"
#include "tests/conformance/library/slotted.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

TEST_P(Library, EveryRoutineRunsInEveryPlaceWithDataFromAnywhere) {
  const Place gpu = device();
  ForEach(Samples(some()), [&](Trial& outer, const Case& test) {
    for (const Place& place : {gpu, Place::host()}) {
      for (const Accessibility home :
           {Accessibility::kDevice, Accessibility::kHost, Accessibility::kBoth}) {
        const bool copied = home == (place == gpu ? Accessibility::kHost : Accessibility::kDevice);
        const std::string when = (place == gpu ? "on the device" : "on the host") +
                                 (", accessibility " + std::to_string(static_cast<int>(home)));
        SCOPED_TRACE(when);
        for (const CachePolicy policy : kBothPaths) {
          const Layout layout =
              policy == CachePolicy::kNever ? Layout::kTransposedTile : Layout::kDense;
          Trial trial(outer.client());
          trial.Add(test.task, trial.Upload(LaidOut(test, {layout}), home)).on(place);
          const Report report = trial.Run(policy, when);
          EXPECT_EQ(report.transfers > 0, copied);
          EXPECT_TRUE(copied || report.device_mask == (place == gpu ? 1U : 0U));
        }
      }
    }
  });
}

TEST_P(Library, EveryArrayMayBeATemporary) {
  ForEach(Samples(some()), [&](Trial& trial, const Case& sample) {
    Graph& graph = trial.graph();
    // The second task gets the memory of the first one's dead temporaries.
    for (const uint64_t seed : {0, 1}) {
      const Case test = Like(sample, some(), seed);
      const Views views = trial.Upload(test);
      Operands arrays;
      for (const AnyView& view : views) {
        const Data temporary =
            graph.temp(view.type(), std::vector<Size>(view.shape().begin(), view.shape().end()));
        if (test.task.modes[arrays.size()] != 'w') graph.copy(view, temporary);
        arrays.emplace_back(temporary);
      }
      test.task.add(graph, arrays, LiteralsOf(test.task));
      for (size_t i = 0; i < views.size(); ++i) graph.copy(arrays[i], views[i]);
      trial.Expect(test.task, views);
    }
    trial.Run();
  });
}

// Each round runs the task on the other of two sets of values, and keeps what the last round left.
class AlternatingBody {
 public:
  AlternatingBody(Trial& trial, const Case& sample, int64_t count, const Home& home)
      : trial_(trial), task_(sample.task) {
    // Seeds that are five apart have the same numbers.
    for (uint64_t i = 0; i < sets_.size(); ++i)
      sets_[i] = trial.Upload(Like(sample, count, 5 * i), home);
  }

  TaskRef Add() const {
    const auto& [work, next, later, kept] = sets_;
    for (size_t i = 0; i < work.size(); ++i) {
      trial_.AddCopy(work[i], kept[i]);
      trial_.AddCopy(next[i], work[i]);
      trial_.AddCopy(later[i], next[i]);
      trial_.AddCopy(work[i], later[i]);
    }
    return trial_.Add(task_, work);
  }

 private:
  Trial& trial_;
  Task task_;
  std::array<Views, 4> sets_;
};

TEST_P(Library, EveryRoutineRunsInRepeatAndWhileAlsoNested) {
  Cases cases;
  for (const Layout layout : {Layout::kDense, Layout::kStrided}) {
    for (const Case& sample : Samples(0)) cases.push_back(LaidOut(sample, {layout}));
  }
  ForEach(cases, [&](Trial& trial, const Case& sample) {
    const AlternatingBody body(trial, sample, some(), Accessibility::kDevice);
    if (sample.layouts[0] == Layout::kDense) {
      trial.AddRepeat(3, [&] { body.Add(); });
      trial.AddRepeat(0, [&] { body.Add(); });
      trial.AddWhile(2, [&] { body.Add(); });
    } else {
      trial.AddWhile(2, [&] {
        trial.AddRepeat(2, [&] { body.Add(); });
        body.Add();
      });
    }
    for (const LoopReport& loop : trial.Run().loops) EXPECT_FALSE(loop.driven_by_engine);
    EXPECT_EQ(trial.Run().cache, CacheOutcome::kHit);
    trial.Run(CachePolicy::kNever);
  });
}

TEST_P(Library, ATaskInALoopIsRightAfterRebindingThroughACall) {
  ForEach(Samples(some()), [&](Trial& outer, const Case& sample) {
    const Slotted callee(sample);
    for (const uint64_t seed : {0, 1, 2}) {
      Trial trial(outer.client());
      const auto call = [&](const Case& test) {
        const Views views = trial.Upload(test);
        trial.graph().call(callee.graph(), callee.Bind<CallArgument>(test.task, views));
        trial.Expect(test.task, views);
      };
      call(Like(sample, 50, seed + 3));
      trial.AddRepeat(1, [&] { call(Like(sample, some(), seed)); });
      const CacheOutcome outcome = trial.Run().cache;
      EXPECT_TRUE(seed == 0 || outcome != CacheOutcome::kInstantiated);
    }
  });
}

TEST_P(Library, DataBeyondTheQuotaIsStreamedThroughEveryRoutine) {
  const Place place = device();
  ForEach(Samples(some()), [&](Trial& trial, const Case& sample) {
    Trial one(trial.client());
    one.Add(sample.task, one.Upload(sample, Accessibility::kHost)).on(place);
    const uint64_t quota = 2 * one.Run().arena_bytes;

    for (uint64_t seed = 1; seed <= 6; ++seed) {
      const Case test = Like(sample, some(), seed);
      trial.Add(test.task, trial.Upload(test, Accessibility::kHost)).on(place);
    }
    trial.graph().set_device_quota(quota);
    // The figure includes the words in host memory through which tasks report errors.
    EXPECT_LE(trial.Run().arena_bytes, quota + 512);

    one.graph().set_device_quota(1024);
    RequireRefusal({ErrorCode::kOutOfMemory, 0}, [&] { one.Run(); });
  });
}

// Of a dense view.
AnyView BytesOf(const AnyView& view) {
  const auto bytes = static_cast<int64_t>(view.size() * size_of(view.type()));
  return {view.buffer_id(), view.offset_bytes(), kUint8, {bytes}};
}

TEST_P(Library, MapsBeforeAndAfterATaskAreOrderedWithEachOfItsArrays) {
  ForEach(Samples(some()), [&](Trial& outer, const Case& sample) {
    for (size_t late = 0; late < sample.arrays.size(); ++late) {
      Trial trial(outer.client());
      const auto map = [&](const AnyView& from, const AnyView& to) {
        trial.graph().map("y = x;", {{"x", read(BytesOf(from))}, {"y", write(BytesOf(to))}});
        trial.Expect([&trial, from, to] { trial.Copy(from, to); });
      };
      const auto upload = [&](uint64_t seed) { return trial.Upload(Like(sample, some(), seed)); };
      const Views work = upload(5), inputs = upload(0), before = upload(10), after = upload(15);
      trial.graph().parallel_for({1}, "for (volatile int n = 0; n < 300000; n = n + 1) {}",
                                 {{"held", rw(BytesOf(work[late]))}});
      for (size_t i = 0; i < work.size(); ++i) {
        map(work[i], before[i]);
        map(inputs[i], work[i]);
      }
      trial.Add(sample.task, work);
      for (size_t i = 0; i < work.size(); ++i) {
        map(work[i], after[i]);
        map(before[i], work[i]);
      }
      trial.Run(CachePolicy::kAlways, "when array " + std::to_string(late) + " comes late");
    }
  });
}

TEST_P(Library, TasksThatShareOnlyWhatTheyReadDoNotWaitForEachOther) {
  ForEach(Samples(some()), [&](Trial& trial, const Case& test) {
    const Views first = trial.Upload(test);
    Graph alone;
    AddTask(alone, test.task, first);
    const Report one = trial.client().submit(alone).wait();
    trial.Apply(test.task, first);

    for (int task = 0; task < 2; ++task) {
      Views views = trial.Upload(test);
      for (size_t i = 0; test.task.modes[i] == 'r'; ++i) views[i] = first[i];
      trial.Add(test.task, views);
    }
    const Report two = trial.Run();
    EXPECT_EQ(two.nodes, 2 * one.nodes);
    EXPECT_EQ(two.edges, 2 * one.edges);
  });
}

TEST_P(Library, ADrawingNamesTheRoutineAndRunsItOnlyIfTimed) {
  ForEach(Samples(some()), [&](Trial& trial, const Case& sample) {
    const Case test = LaidOut(sample, {Layout::kStrided, Layout::kDense});
    const TaskRef task = trial.Add(test.task, trial.Upload(test));
    const std::string plain = trial.client().draw(trial.graph());
    trial.Verify("after drawing");
    for (const char* routine : {"reduce", "arg_", "scan", "sort", "select", "histogram", "spmv",
                                "matmul", "syrk", "trsm", "potrf"})
      EXPECT_TRUE(!Contains(test.task.name, routine) || Contains(plain, routine)) << plain;

    task.label("my own name");
    EXPECT_PRED2(Contains, trial.client().draw(trial.graph(), Drawing::kTimed), "my own name");
    trial.Interpret();
    trial.Verify("after a timed drawing");
  });
}

TEST_P(LibraryOnSeveralDevices, EveryRoutineRunsOnEachDeviceWithTheOthersData) {
  const std::vector<Device> devices = client().devices();
  const int64_t count = backend() == "cuda" ? 20'000 : 500;
  Cases cases = Samples(count);
  // Each of these daemons compiles anew, and peers make a difference only to transfers.
  std::erase_if(cases, [&, index = 0](const Case&) mutable { return index++ % 2 == peers(); });
  ForEach(daemon(), cases, [&](Trial& outer, const Case& test) {
    for (const CachePolicy policy : kBothPaths) {
      Trial trial(outer.client());
      trial.Add(test.task, trial.Upload(test, devices[0])).on(devices[1]);
      trial.Add(test.task, trial.Upload(LaidOut(test, {Layout::kTile}), devices[1])).on(devices[0]);
      const AlternatingBody body(trial, test, count, devices[1]);
      trial.AddRepeat(2, [&] { body.Add(); });
      EXPECT_EQ(trial.Run(policy).device_mask, 3U);
    }
    const Slotted slotted(test);
    const Prepared prepared = outer.client().prepare(slotted.graph());
    for (const int home : {1, 0, 1}) {
      const Views views = outer.Upload(test, devices[home]);
      const Report report = prepared.launch(slotted.Bind(test.task, views)).wait();
      EXPECT_EQ(report.device_mask, 1U << home);
      EXPECT_EQ(report.transfers, 0U);
      outer.Apply(test.task, views);
      outer.Verify("where its data is");
    }
  });
}

TEST_P(Library, ADaemonWithoutTheLibrariesRunsTheRestAndSaysWhatIsMissing) {
  const std::filesystem::path empty = testing::TempDir() + "stfd-no-libraries-" + backend();
  std::filesystem::create_directories(empty);
  const TestDaemon own(backend(), {"--library-dir", empty});
  Client session = own.Connect();
  const auto x = session.zeros<int32_t>({1});
  for (const char* name : {"fp64 matmul", "lower syrk", "right lower trsm", "lower potrf"}) {
    for (const Place& place : {Place(session.devices()[0]), Place::host()}) {
      SCOPED_TRACE(name);
      const Case test = Sample(name, 30);
      Trial trial(session);
      AddTo(trial.graph(), x, 1);
      trial.Add(test.task, trial.Upload(test)).on(place);
      const Error error = ErrorOf([&] { trial.Run(); });
      EXPECT_EQ(error.code(), ErrorCode::kUnavailable);
      EXPECT_EQ(error.details().task, 1U);
      EXPECT_TRUE(on_gpu() && place != Place::host()
                      ? Contains(error.what(), "cuBLAS") || Contains(error.what(), "cuSOLVER")
                      : Contains(error.what(), "OpenBLAS"))
          << error.what();
    }
  }
  const Case test = Sample("reduce", 30);
  Trial trial(session);
  AddTo(trial.graph(), x, 1);
  trial.Add(test.task, trial.Upload(test));
  trial.Run();
  EXPECT_EQ(x.to_vector(), Ints{1});
  std::filesystem::remove(empty);
}

}  // namespace
}  // namespace stfd::test
