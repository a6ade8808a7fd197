#include "bench/owning_client.h"

#include <utility>

#include "bench/stfd_graph.h"

namespace stfd::bench {

OwningClient::OwningClient(Workload workload, const std::string& socket, size_t depth)
    : workload_(std::move(workload)),
      depth_(depth),
      client_({.socket = socket}),
      values_(client_.array(InitialValues(workload_))),
      graph_(
          client_.prepare(BuildGraph(workload_, values_, LoadKernel(client_, workload_.kernel)))) {}

static double xq, xb, xr, xn, xmax;  // XXX
std::vector<double> OwningClient::Sample(size_t count) {
  return TimeEach(count, [this] {
    for (; unfinished_.size() < depth_; ++launches_) unfinished_.push_back(graph_.launch());
    const Report r = unfinished_.front().wait();
    xq += Microseconds(r.queued);
    xb += Microseconds(r.building);
    xr += Microseconds(r.running);
    ++xn;
    xmax += r.running > std::chrono::microseconds(250);  // XXX
    unfinished_.pop_front();
  });
}

void OwningClient::Check() {
  if (getenv("X_32") && client_.id() % 16 == 0)
    fprintf(stderr, "q %.1f b %.1f r %.1f slow %.3f n %.0f\n", xq / xn, xb / xn, xr / xn, xmax / xn,
            xn);  // XXX
  client_.synchronize();
  CheckValues(workload_, launches_, values_.to_vector());
}

}  // namespace stfd::bench
