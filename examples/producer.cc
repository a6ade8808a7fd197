// Hands batches to another process, examples/consumer.cc, through device memory that they share.
// It has two slots, so that one can be filled while the other is read. Each side raises a fence to
// the number of batches that it has finished, and its launches wait for the other's fence.
#include <cstdint>
#include <iostream>
#include <string>

#include "examples/batches.h"
#include "examples/support/child.h"
#include "stfd/stfd.h"

int main() {
  stfd::Client client;
  const auto slots = client.zeros<int64_t>({batches::kSlots, batches::kLength});
  const stfd::Fence produced = client.create_fence();

  // Tokens are plain text, and may travel by any means.
  stfd::support::Child consumer(
      {stfd::support::BuiltFile("examples/consumer"), slots.share(), produced.token()});
  const stfd::Fence consumed = client.open_fence(consumer.ReadLine().value());

  stfd::Graph graph("produce");
  graph.parallel_for({batches::kLength}, "slot(i) = (batch + 1) * i;",
                     {{"slot", stfd::write(graph.data<int64_t>("slot", {batches::kLength}))},
                      {"batch", graph.param<int64_t>("batch")}});
  const stfd::Prepared produce = client.prepare(graph);

  // None of these calls blocks: the daemon holds each launch until its slot is free.
  for (int batch = 0; batch < batches::kCount; ++batch) {
    stfd::LaunchOptions options{.signals = {produced.at(batch + 1)}};
    if (batch >= batches::kSlots) options.waits = {consumed.at(batch + 1 - batches::kSlots)};
    produce.launch({{"slot", slots.select(0, batch % batches::kSlots)}, {"batch", batch}}, options);
  }
  client.synchronize();

  std::cout << consumer.ReadAll();
  return consumer.Wait();
}
