// Sums each batch that examples/producer.cc makes. The producer starts it.
#include <cstdint>
#include <iostream>

#include "examples/batches.h"
#include "stfd/stfd.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: consumer BUFFER_TOKEN FENCE_TOKEN\n";
    return 2;
  }
  stfd::Client client;
  const auto slots = client.open<int64_t>(argv[1], {batches::kSlots, batches::kLength});
  const stfd::Fence produced = client.open_fence(argv[2]);
  const stfd::Fence consumed = client.create_fence();
  std::cout << consumed.token() << '\n' << std::flush;

  stfd::Graph graph("consume");
  graph.map("sum += value;",
            {{"value", stfd::read(graph.data<int64_t>("slot", {batches::kLength}))},
             {"sum", stfd::reduce(graph.data<int64_t>("sum", {}), stfd::Reduction::kSum)}});
  const stfd::Prepared consume = client.prepare(graph);

  // If the producer dies, its fence breaks, and the launches that still wait fail.
  const auto sums = client.zeros<int64_t>({batches::kCount});
  for (int batch = 0; batch < batches::kCount; ++batch) {
    consume.launch(
        {{"slot", slots.select(0, batch % batches::kSlots)}, {"sum", sums.select(0, batch)}},
        {.waits = {produced.at(batch + 1)}, .signals = {consumed.at(batch + 1)}});
  }

  // A batch that was read too early, or overwritten too early, has the sum of another.
  int right = 0;
  for (int64_t batch = 0; const int64_t sum : sums.to_vector()) {
    if (sum == (batch + 1) * batches::kLength * (batches::kLength - 1) / 2) ++right;
    ++batch;
  }
  std::cout << right << " of " << batches::kCount << " batches have the right sum\n";
  return right == batches::kCount ? 0 : 1;
}
