#include "daemon/stf/itinerary.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/errors.h"
#include "daemon/stf/forms.h"
#include "daemon/stf/nodes.h"
#include "daemon/stf/placement.h"

namespace stfd {
namespace {

Rows PieceOf(const Rows& all, int64_t piece, int64_t pieces, bool cyclic) {
  const int64_t each = all.count / pieces;
  const int64_t longer = all.count % pieces;
  const int64_t count = each + (piece < longer ? 1 : 0);
  if (cyclic) return {all.first + piece, pieces, count};
  return {all.first + piece * each + std::min(piece, longer), 1, count};
}

class ItineraryMaker {
 public:
  ItineraryMaker(const LinkedProgram& program, const Frame& frame, const Signature& signature)
      : program_(program),
        frame_(frame),
        signature_(signature),
        places_(ChoosePlaces(program, frame, signature)) {
    result_.data.reserve(frame.views.size());
    for (uint32_t at = 0; const View& view : frame.views) {
      result_.data.push_back(
          {at++, 0, view.geometry, Region::Of(view.identity, view.geometry), view.allocation});
    }
  }

  absl::StatusOr<Itinerary> Make(std::span<const uint32_t> clusters) && {
    RETURN_IF_ERROR(AddTasks(0, program_.tasks.size(), kNever));
    FindGroups();
    LookAhead();
    FindLifetimes(clusters);
    return std::move(result_);
  }

 private:
  absl::Status AddTasks(uint32_t first, uint32_t end, uint32_t loop) {
    for (uint32_t index = first; index < end; index += 1 + program_.tasks[index].body) {
      if (program_.OperationOf(index).IsLoop()) {
        RETURN_IF_ERROR(AddLoop(index, loop));
      } else {
        AddTask(index, loop);
      }
      RETURN_IF_ERROR(CheckLimit("nodes in a graph", result_.jobs.size(), limits::kNodes));
      RETURN_IF_ERROR(CheckLimit("arguments in a graph", result_.uses.size(), limits::kArguments));
    }
    return absl::OkStatus();
  }

  uint32_t AddJob(Job job) {
    job.first_use = result_.uses.size();
    result_.jobs.push_back(job);
    return result_.jobs.size() - 1;
  }

  void AddUse(const Use& use) {
    result_.uses.push_back(use);
    ++result_.jobs.back().uses;
  }

  absl::Status AddLoop(uint32_t index, uint32_t outer) {
    const auto add_end = [&](Job::Kind kind) {
      const uint32_t job = AddJob({.kind = kind, .task = index, .loop = outer});
      for (const uint32_t slot : program_.ArgumentsOf(program_.tasks[index])) {
        AddUse({program_.slots[slot].at, Use::kAnywhere, Access::kRead});
      }
      return job;
    };
    const uint32_t begin = add_end(Job::Kind::kLoopBegin);
    RETURN_IF_ERROR(AddTasks(index + 1, index + 1 + program_.tasks[index].body, begin));
    const uint32_t end = add_end(Job::Kind::kLoopEnd);

    std::vector<Job>& jobs = result_.jobs;
    std::optional<Place> place;
    for (const Job& job : std::span(jobs).subspan(begin + 1, end - begin - 1)) {
      if (job.kind == Job::Kind::kEmpty) continue;
      place =
          job.place != kHost && job.place == place.value_or(job.place) ? job.place : Use::kAnywhere;
    }
    jobs[begin].place = jobs[end].place = place.value_or(places_[index]);
    jobs[begin].partner = end;
    jobs[end].partner = begin;
    return absl::OkStatus();
  }

  void AddTask(uint32_t index, uint32_t loop) {
    const Task& task = program_.tasks[index];
    const Operation& operation = program_.operations[task.operation];
    const Job whole{.place = places_[index], .task = index, .loop = loop};
    if (signature_.forms[index] == Form::kNothing) {
      // It still passes on the order of its tokens.
      if (task.tokens > 0)
        AddJob(
            {.kind = Job::Kind::kEmpty, .place = signature_.device, .task = index, .loop = loop});
      return AddCombines(whole, kNever, 0, 1);
    }
    const auto first_run = static_cast<uint32_t>(result_.jobs.size());
    if (!operation.IsSplit()) {
      AddRun(whole);
      return AddCombines(whole, first_run, 0, 1);
    }
    // Combining each piece at once frees its partial results.
    const bool at_once = !ResultsOverlapArguments(task, operation);
    const std::vector<Place>& places = program_.places[task.operation];
    const Rows all = RowsOf(task, operation);
    const auto pieces = static_cast<uint32_t>(std::min<int64_t>(std::ssize(places), all.count));
    for (uint32_t piece = 0; piece < pieces; ++piece) {
      AddRun({.place = places[piece],
              .task = index,
              .rows = PieceOf(all, piece, pieces, operation.cyclic),
              .loop = loop});
      if (at_once) AddCombines(whole, result_.jobs.size() - 1, piece, 1);
    }
    if (!at_once) AddCombines(whole, first_run, 0, pieces);
  }

  bool ResultsOverlapArguments(const Task& task, const Operation& operation) const {
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(task);
    const auto region = [&](size_t i) -> const Region& {
      return result_.data[program_.slots[arguments[i]].at].region;
    };
    for (size_t result = 0; result < arguments.size(); ++result) {
      for (size_t i = 0; operation.parameters[result].Reduces() && i < arguments.size(); ++i) {
        if (i != result && operation.parameters[i].access != Access::kNone &&
            Overlap(region(result), region(i)))
          return true;
      }
    }
    return false;
  }

  Rows RowsOf(const Task& task, const Operation& operation) const {
    const bool boxed = operation.kind == OpKind::kParallelFor;
    return {boxed ? frame_.ValueOf(program_, operation.sizes[0]) : 0, 1,
            IndexSpaceOf(program_, frame_, task).shape[0]};
  }

  void AddRun(const Job& job) {
    const Operation& operation = program_.OperationOf(job.task);
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(program_.tasks[job.task]);
    AddJob(job);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Parameter& parameter = operation.parameters[i];
      if (parameter.access == Access::kNone || parameter.Reduces()) continue;
      Use use{program_.slots[arguments[i]].at, job.place, parameter.access, parameter.strided};
      const View& view = frame_.views[use.datum];
      if (parameter.by_value) use.place = Use::kAnywhere;
      // A copy is a transfer already, so it goes from home to home.
      if (operation.kind == OpKind::kCopy && view.memory != MemoryKind::kTemporary)
        use.place = view.home;
      if (job.rows && view.geometry.rank > 0 &&
          (operation.kind == OpKind::kMap || Writes(use.access))) {
        use.datum = RowsDatum(use.datum, *job.rows);
      }
      AddUse(use);
    }
    JoinIdenticalUses(std::span(result_.uses).last(result_.jobs.back().uses));
  }

  // A view that is read under one name and written under another is one object to the task.
  void JoinIdenticalUses(std::span<Use> uses) const {
    for (Use& written : uses) {
      if (!Writes(written.access)) continue;
      for (Use& other : uses) {
        const Datum& a = result_.data[written.datum];
        const Datum& b = result_.data[other.datum];
        if (&other == &written || other.place != written.place ||
            a.region.begin != b.region.begin ||
            !SameElements(frame_.views[a.view], frame_.views[b.view])) {
          continue;
        }
        written.access = Access::kReadWrite;
        written.keeps_strides |= other.keeps_strides;
        other.datum = written.datum;
      }
      for (Use& other : uses) {
        if (other.datum == written.datum && other.place == written.place) other = written;
      }
    }
  }

  // For `runs` neighbouring jobs, the first of which is the task's piece number `first_piece`.
  void AddCombines(const Job& whole, uint32_t first_run, uint32_t first_piece, uint32_t runs) {
    const std::vector<Parameter>& parameters = program_.OperationOf(whole.task).parameters;
    const std::span<const uint32_t> arguments = program_.ArgumentsOf(program_.tasks[whole.task]);
    const bool has_work = first_run != kNever;
    for (uint32_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i].Reduces() || (!has_work && Reads(parameters[i].access))) continue;
      for (uint32_t run = 0; run < runs; ++run) {
        const Place place = has_work ? result_.jobs[first_run + run].place : whole.place;
        AddJob({.kind = Job::Kind::kCombine,
                .place = place,
                .task = whole.task,
                .parameter = i,
                .partner = first_run + run,
                .loop = whole.loop});
        AddUse({program_.slots[arguments[i]].at, place,
                first_piece + run == 0 ? parameters[i].access : Access::kReadWrite});
      }
    }
  }

  uint32_t RowsDatum(uint32_t view, const Rows& rows) {
    const auto [entry, added] =
        pieces_.try_emplace({view, rows.first, rows.step, rows.count}, result_.data.size());
    if (!added) return entry->second;
    Datum datum = result_.data[view];
    if (!datum.region.Empty()) {
      int64_t& stride = datum.geometry.strides[0];
      datum.offset_bytes = rows.first * stride * InfoOf(datum.geometry.type).bytes;
      datum.geometry.shape[0] = rows.count;
      if (rows.count > 1) stride *= rows.step;
      datum.region = Region::Of(frame_.views[view].identity + datum.offset_bytes, datum.geometry);
    }
    result_.data.push_back(datum);
    return entry->second;
  }

  void FindGroups() {
    std::vector<UsedRegion> regions(result_.data.size());
    for (const Use& use : result_.uses) {
      regions[use.datum].region = result_.data[use.datum].region;
      regions[use.datum].written |= Writes(use.access);
    }
    result_.aliases = FindAliases(regions);
  }

  void LookAhead() {
    result_.last_write.assign(result_.data.size(), kNever);
    absl::flat_hash_map<std::pair<uint32_t, Place>, uint32_t> next;
    for (uint32_t index = result_.jobs.size(); index-- > 0;) {
      const Job& job = result_.jobs[index];
      const std::span<Use> uses = std::span(result_.uses).subspan(job.first_use, job.uses);
      for (Use& use : uses) {
        const uint32_t group = result_.aliases.group[use.datum];
        use.next_job = next.try_emplace({group, use.place}, kNever).first->second;
        if (Writes(use.access) && result_.last_write[group] == kNever)
          result_.last_write[group] = index;
      }
      for (const Use& use : uses) next[{result_.aliases.group[use.datum], use.place}] = index;
    }
  }

  void FindLifetimes(std::span<const uint32_t> clusters) {
    const std::vector<Job>& jobs = result_.jobs;
    std::vector<Itinerary::Lifetime> by_cluster(clusters.size());
    std::vector<bool> used(result_.data.size());
    for (uint32_t index = 0; index < jobs.size(); ++index) {
      for (const Use& use : result_.UsesOf(jobs[index])) {
        Itinerary::Lifetime& lifetime = by_cluster[clusters[result_.data[use.datum].view]];
        lifetime = {std::min(lifetime.first_job, index), index};
        used[use.datum] = true;
      }
    }
    for (size_t view = 0; view < clusters.size(); ++view) {
      Itinerary::Lifetime& lifetime = result_.lifetimes.emplace_back(by_cluster[clusters[view]]);
      if (lifetime.first_job == kNever) continue;
      // A temporary that is used only inside a loop is written afresh in each round.
      const bool temporary = frame_.views[view].memory == MemoryKind::kTemporary;
      for (uint32_t loop = jobs[lifetime.last_job].loop; loop != kNever; loop = jobs[loop].loop) {
        if (!temporary || lifetime.first_job <= loop) lifetime.last_job = jobs[loop].partner;
      }
    }
    for (uint32_t datum = 0; datum < used.size(); ++datum) {
      if (used[datum])
        result_.retirements.emplace_back(result_.lifetimes[result_.data[datum].view].last_job,
                                         datum);
    }
    std::ranges::sort(result_.retirements);
  }

  const LinkedProgram& program_;
  const Frame& frame_;
  const Signature& signature_;
  const std::vector<Place> places_;
  Itinerary result_;
  absl::flat_hash_map<std::tuple<uint32_t, int64_t, int64_t, int64_t>, uint32_t> pieces_;
};

}  // namespace

absl::StatusOr<Itinerary> MakeItinerary(const LinkedProgram& program, const Frame& frame,
                                        const Signature& signature,
                                        std::span<const uint32_t> clusters) {
  return ItineraryMaker(program, frame, signature).Make(clusters);
}

}  // namespace stfd
