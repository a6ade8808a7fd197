#include "tests/conformance/trial.h"

#include <bit>
#include <set>
#include <span>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "tests/conformance/generator.h"
#include "tests/conformance/listing.h"
#include "tests/conformance/translator.h"
#include "tests/support/shared_memory.h"

namespace stfd::test {
namespace {

using model::kBufferWords;

constexpr int kGraphs = 3;
constexpr int kBatches = 4;
constexpr int kLaunchesPerBatch = 6;
constexpr uint64_t kAmpleQuota = 1 << 20;

std::string Describe(const std::vector<model::LoopCount>& loops) {
  std::ostringstream out;
  for (const model::LoopCount& loop : loops)
    out << " {task " << loop.task << ": " << loop.rounds << (loop.reached_bound ? ", bound}" : "}");
  return out.str();
}

class Trial {
 public:
  Trial(Client& client, const TrialOptions& options, Coverage& coverage)
      : client_(client),
        options_(options),
        coverage_(coverage),
        devices_(client.devices()),
        random_(options.seed, {static_cast<int>(devices_.size()), options.flat, options.fusable}) {}

  // Throws at the first difference.
  void Run() {
    for (const model::BufferLayout& layout : random_.buffers())
      buffers_.push_back(Allocate(layout));
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) Overwrite(buffer);
    for (int i = 0; i < kGraphs; ++i) graphs_.push_back(NewGraph());
    for (int batch = 0; batch < kBatches; ++batch) {
      for (int i = 0; i < kLaunchesPerBatch; ++i) {
        if (random_.OneIn(2)) Overwrite(random_.Between(0, buffers_.size() - 1));
        LaunchOne();
      }
      Compare();
    }
  }

  // The launches since the last comparison.
  const std::string& suspects() const { return suspects_; }

 private:
  struct RandomGraph {
    model::Program program;
    model::Bindings defaults;
    Prepared prepared;
    uint64_t quota = 0;  // Of `cramped`, if there is one.
    Prepared cramped;
  };

  struct Launch {
    Future future;
    std::vector<model::LoopCount> loops;
    std::optional<uint32_t> edges;
  };

  Buffer Allocate(const model::BufferLayout& layout) {
    constexpr uint64_t kBytes = kBufferWords * sizeof(uint32_t);
    if (layout.home != model::kHost) return client_.allocate(kBytes, devices_[layout.home]);
    const Accessibility accessibility =
        layout.host_only ? Accessibility::kHost : Accessibility::kBoth;
    if (!layout.borrowed) return client_.allocate(kBytes, accessibility);
    const bool is_second = &layout == &random_.buffers().back();
    return client_.borrow(memfd_.memfd(), is_second ? kBytes / 2 : 0, kBytes, accessibility);
  }

  std::span<uint32_t> WordsOf(size_t buffer) {
    return std::span(memory_).subspan(random_.buffers()[buffer].first, kBufferWords);
  }

  void Overwrite(size_t buffer) {
    for (uint32_t& word : WordsOf(buffer)) word = random_.Word();
    buffers_[buffer].write(std::as_bytes(WordsOf(buffer)));
  }

  // Without those that `defaults` already has.
  std::vector<Binding> BindingsFor(const model::Program& program, const model::Bindings& now,
                                   const model::Bindings* defaults) {
    std::vector<Binding> bindings;
    if (defaults == nullptr || now.rounds != defaults->rounds)
      bindings.emplace_back("rounds", now.rounds);
    for (int slot = 0; slot < std::ssize(program.slots); ++slot) {
      const model::Window& window = now.windows[slot];
      if (program.slots[slot].kind == model::Slot::Kind::kTemporary ||
          (defaults != nullptr && window == defaults->windows[slot] &&
           now.numbers[slot] == defaults->numbers[slot])) {
        continue;
      }
      const std::string& name = *names_.insert(NameOf(program, slot)).first;
      if (now.numbers[slot]) {
        bindings.emplace_back(name, *now.numbers[slot]);
        continue;
      }
      const Buffer& buffer = buffers_[window.buffer];
      const uint64_t offset =
          (window.first - random_.buffers()[window.buffer].first) * sizeof(uint32_t);
      bindings.emplace_back(name,
                            program.slots[slot].shape == model::kSingle
                                ? buffer.view<uint32_t>({}, offset)
                                : buffer.view<uint32_t>({window.shape[0], window.shape[1]}, offset,
                                                        {window.strides[0], window.strides[1]}));
    }
    return bindings;
  }

  RandomGraph NewGraph() {
    RandomGraph made{.program = random_.NewProgram()};
    made.defaults = random_.NewBindings(made.program);
    suspects_ = "preparing\n" + Listing(made.program, made.defaults, random_.buffers());
    Graph graph = Translate(made.program, devices_);
    const std::vector<Binding> bindings = BindingsFor(made.program, made.defaults, nullptr);
    made.prepared = client_.prepare(graph, bindings);
    if (!options_.flat) {
      // About the least that will do. A drawing is refused as a launch would be, and runs nothing.
      const bool has_slack = random_.OneIn(3);
      for (made.quota = 256;; made.quota += std::bit_floor(made.quota) / 2) {
        graph.set_device_quota(made.quota);
        made.cramped = client_.prepare(graph, bindings);
        if (Fits(made.quota, [&] { made.cramped.draw(); })) break;
      }
      if (has_slack) {
        graph.set_device_quota(made.quota += 256);
        made.cramped = client_.prepare(graph, bindings);
      }
    }
    suspects_.clear();
    return made;
  }

  template <typename Action>
  static bool Fits(uint64_t quota, Action action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || quota >= kAmpleQuota) throw;
      return false;
    }
  }

  void LaunchOne() {
    const RandomGraph& graph = graphs_[random_.Between(0, kGraphs - 1)];
    model::Bindings now = random_.OneIn(5) ? random_.NewBindings(graph.program) : graph.defaults;
    for (int changes = random_.Between(0, 3); changes > 0; --changes)
      random_.Change(graph.program, now);
    const CachePolicy policy = random_.Pick(options_.policies);
    const std::vector<Binding> bindings = BindingsFor(graph.program, now, &graph.defaults);
    const auto start = [&](const Prepared& prepared, uint64_t quota) {
      suspects_ += "a launch with quota " + std::to_string(quota) +
                   (policy == CachePolicy::kNever ? ", bypassing the cache\n" : "\n") +
                   Listing(graph.program, now, random_.buffers());
      return prepared.launch(bindings, {.cache = policy});
    };
    const auto expect = [&](Future future) {
      unchecked_.push_back({std::move(future), Interpret(graph.program, now, memory_)});
      // Tasks this small seldom race, so a missing edge might not show in the results.
      if (options_.counts_edges) unchecked_.back().edges = CountEdges(graph.program.tasks, now);
      if (options_.one_by_one) Compare();
    };

    Future roomy = start(graph.prepared, 0);
    if (graph.quota == 0 || !random_.OneIn(3)) return expect(std::move(roomy));
    const uint32_t transfers = roomy.wait().transfers;
    expect(std::move(roomy));
    Future cramped = start(graph.cramped, graph.quota);
    if (!Fits(graph.quota, [&] { cramped.wait(); })) {
      ++coverage_.over_quota;
      return;
    }
    coverage_.with_evictions += cramped.wait().transfers > transfers;
    expect(std::move(cramped));
  }

  void Compare() {
    for (Launch& launch : std::exchange(unchecked_, {})) Check(launch);
    std::ostringstream differences;
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      std::vector<uint32_t> words(kBufferWords);
      buffers_[buffer].read(std::as_writable_bytes(std::span(words)));
      for (int word = 0; word < kBufferWords; ++word) {
        if (words[word] == WordsOf(buffer)[word]) continue;
        differences << "word " << word << " of buffer " << buffer << " is " << words[word]
                    << ", not " << WordsOf(buffer)[word] << '\n';
      }
    }
    if (differences.tellp() > 0) throw std::runtime_error(differences.str());
    suspects_.clear();
  }

  void Check(Launch& launch) {
    const Report report = launch.future.wait();
    const bool bypassed = report.cache == CacheOutcome::kBypassed;
    std::vector<model::LoopCount> loops;
    for (const LoopReport& loop : report.loops) {
      loops.push_back({loop.task, loop.rounds, loop.reached_bound});
      coverage_.loops_of_no_rounds += loop.rounds == 0;
      coverage_.loops_at_their_bound += loop.reached_bound;
      if (loop.rounds > 1 && !bypassed)
        ++(loop.driven_by_engine ? coverage_.driven_loops : coverage_.native_loops);
    }
    if (loops != launch.loops)
      throw std::runtime_error("the loops ran" + Describe(loops) + ", not" +
                               Describe(launch.loops));
    if (launch.edges && report.fused_tasks == 0 && report.edges != *launch.edges) {
      throw std::runtime_error("there are " + std::to_string(report.edges) + " edges, not " +
                               std::to_string(*launch.edges));
    }
    ++coverage_.launches;
    coverage_.fused += report.fused_tasks > 0;
    coverage_.pruned += report.pruned_tasks > 0;
    coverage_.with_transfers += report.transfers > 0;
    coverage_.on_several_devices += std::popcount(report.device_mask) > 1;
  }

  Client& client_;
  const TrialOptions& options_;
  Coverage& coverage_;
  std::vector<Device> devices_;
  model::Generator random_;
  std::vector<uint32_t> memory_ = std::vector<uint32_t>(model::kMemoryWords);
  SharedMemory memfd_{kBufferWords * 3 / 2};
  std::vector<Buffer> buffers_;
  std::vector<RandomGraph> graphs_;
  std::vector<Launch> unchecked_;
  std::set<std::string> names_;  // Bindings point into these.
  std::string suspects_;
};

}  // namespace

std::optional<std::string> RunTrial(Client& client, const TrialOptions& options,
                                    Coverage& coverage) {
  Trial trial(client, options, coverage);
  try {
    trial.Run();
  } catch (const std::runtime_error& error) {
    return error.what() + ("\nafter " + trial.suspects());
  }
  return std::nullopt;
}

}  // namespace stfd::test
