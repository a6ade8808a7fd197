#include "bench/work/workload.h"

#include <algorithm>
#include <random>
#include <stdexcept>

#include "bench/work/formulas.h"
#include "bench/work/patterns.h"

namespace stfd::bench {
namespace {

Workload Varied(Workload workload) {
  workload.varied = workload.tasks.size() / 2;
  return workload;
}

Workload AllVaried(Workload workload) {
  workload.varies_all = true;
  return workload;
}

// What one task of kWork adds to an element: the results of all its warps.
Affine SumOfWarps(uint32_t steps) {
  constexpr uint32_t kWarps = kWorkThreads / kThreads;
  const Affine one = ChainSteps(steps);
  return {kWarps * one.factor, kWarps * one.addend + kWarps * (kWarps - 1) / 2 * one.factor};
}

void RunOnCpu(const Workload& workload, uint32_t launch, std::vector<uint32_t>& values) {
  const size_t size = workload.cell_size();
  for (size_t index = 0; index < workload.tasks.size(); ++index) {
    const Workload::Task& task = workload.tasks[index];
    const uint32_t salt =
        workload.varied == index ? launch : task.salt + (workload.varies_all ? launch : 0);
    const auto input = [&](size_t which) { return &values[task.inputs[which] * size]; };
    const uint32_t *left = input(0), *centre = input(1), *right = input(2);
    uint32_t* x = &values[task.output * size];
    if (workload.kernel == KernelKind::kWork) {
      const Affine sum = SumOfWarps(salt);
      for (size_t i = 0; i < size; ++i) x[i] += sum(StencilStep(left[i], centre[i], right[i], 0));
    } else if (workload.kernel == KernelKind::kStencil) {
      for (size_t i = 0; i < size; ++i) x[i] = StencilStep(left[i], centre[i], right[i], salt);
    } else {
      for (size_t i = 0; i < size; ++i) x[i] = ChainStep(x[i], salt);
    }
  }
}

}  // namespace

Workload ChainOf(uint32_t tasks) {
  Workload chain;
  for (uint32_t index = 0; index < tasks; ++index) {
    Workload::Task& task = chain.tasks.emplace_back();
    task.salt = index + 1;
    if (index > 0) task.predecessors.push_back(index - 1);
  }
  return chain;
}

Workload StencilOf(uint32_t tasks, Rows rows) {
  const uint32_t steps = (tasks + kStencilWidth - 1) / kStencilWidth;
  const uint32_t row_count = rows == Rows::kTwo ? 2 : steps + 1;
  Workload stencil{.kernel = KernelKind::kStencil, .cells = row_count * kStencilWidth};
  for (uint32_t index = 0; index < tasks; ++index) {
    const uint32_t step = index / kStencilWidth;
    const uint32_t column = index % kStencilWidth;
    const uint32_t left = std::max(column, 1U) - 1;
    const uint32_t right = std::min(column + 1, kStencilWidth - 1);
    const uint32_t row = step % row_count * kStencilWidth;
    Workload::Task& task = stencil.tasks.emplace_back();
    task.output = (step + 1) % row_count * kStencilWidth + column;
    task.inputs = {row + left, row + column, row + right};
    task.salt = step + 1;
    for (uint32_t from = left; step > 0 && from <= right; ++from) {
      task.predecessors.push_back((step - 1) * kStencilWidth + from);
    }
  }
  return stencil;
}

Workload WorkloadNamed(const std::string& name) {
  if (name == "single") return ChainOf(1);
  if (name == "single_patched") return Varied(ChainOf(1));
  if (name == "chain") return Varied(ChainOf(1024));
  if (name == "stencil") return Varied(StencilOf(1024));
  if (name == "chain_rebound") return AllVaried(ChainOf(1024));
  if (name == "stencil_rebound") return AllVaried(StencilOf(1024));
  if (const size_t colon = name.find(':'); colon != std::string::npos)
    return PatternOf(name.substr(0, colon), std::stoul(name.substr(colon + 1)));
  if (name != "spin" && name != "spin4")
    throw std::invalid_argument("no workload is named " + name);
  Workload spin = ChainOf(16);
  spin.kernel = KernelKind::kSpin;
  spin.blocks = name == "spin" ? 8 : 4;  // The card spreads them over as many SMs.
  return spin;
}

std::vector<uint32_t> InitialValues(const Workload& workload) {
  std::vector<uint32_t> values(workload.cells * workload.cell_size());
  std::ranges::generate(values, std::mt19937(workload.tasks.size()));
  return values;
}

void CheckValues(const Workload& workload, uint32_t launches, const std::vector<uint32_t>& values) {
  std::vector<uint32_t> expected = InitialValues(workload);
  for (uint32_t launch = 0; launch < launches; ++launch) RunOnCpu(workload, launch, expected);
  if (values == expected) return;
  const auto first = std::ranges::mismatch(values, expected).in1 - values.begin();
  throw std::runtime_error("wrong result at element " + std::to_string(first) + " after " +
                           std::to_string(launches) + " launches");
}

}  // namespace stfd::bench
