#include "bench/clients/owning_client.h"

#include <utility>

#include "bench/clients/stfd_graph.h"

namespace stfd::bench {

OwningClient::OwningClient(Workload workload, const std::string& socket, size_t depth)
    : workload_(std::move(workload)),
      depth_(depth),
      client_({.socket = socket}),
      values_(client_.array(InitialValues(workload_))),
      graph_(
          client_.prepare(BuildGraph(workload_, values_, LoadKernel(client_, workload_.kernel)))) {}

std::vector<double> OwningClient::Sample(size_t count) {
  return TimeEach(count, [this] {
    for (; unfinished_.size() < depth_; ++launches_) unfinished_.push_back(graph_.launch());
    unfinished_.front().wait();
    unfinished_.pop_front();
  });
}

void OwningClient::Check() {
  client_.synchronize();
  CheckValues(workload_, launches_, values_.to_vector());
}

}  // namespace stfd::bench
