// Ranks the pages of a small web. One round is a graph of its own, which a loop calls until the
// ranks settle. The ranks live in host memory; the daemon copies them to the device and back.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

#include "stfd/stfd.h"

namespace {

using stfd::read;
using stfd::reduce;
using stfd::Reduction;
using stfd::write;

constexpr int kPages = 2000;
constexpr int kMaxRounds = 200;
constexpr double kDamping = 0.85;

// For each page, those that it links to.
using Web = std::vector<std::vector<int>>;

// Some pages have no links, and low numbers are popular.
Web make_web() {
  std::mt19937 random(1);
  Web web(kPages);
  for (std::vector<int>& links : web) {
    links.resize(random() % 8);
    for (int& target : links) {
      const auto bound = 1 + random() % kPages;
      target = static_cast<int>(random() % bound);
    }
  }
  return web;
}

// The links to page i come from sources[starts[i]] up to, but without, sources[starts[i + 1]].
struct Backlinks {
  std::vector<int32_t> starts = {0};
  std::vector<int32_t> sources;
  std::vector<int32_t> degrees;  // The number of links on each page.
};

Backlinks reverse(const Web& web) {
  Backlinks result;
  Web incoming(kPages);
  for (int page = 0; page < kPages; ++page) {
    result.degrees.push_back(static_cast<int32_t>(web[page].size()));
    for (const int target : web[page]) incoming[target].push_back(page);
  }
  for (const std::vector<int>& sources : incoming) {
    result.sources.insert(result.sources.end(), sources.begin(), sources.end());
    result.starts.push_back(static_cast<int32_t>(result.sources.size()));
  }
  return result;
}

// Improves "rank", and sets "more" if any page's rank still moved.
stfd::Graph make_round() {
  stfd::Graph g("round");
  const stfd::Size n = g.dim("n");
  const stfd::Data rank = g.data<double>("rank", {n});
  const stfd::Data degrees = g.data<int32_t>("degrees", {n});
  const stfd::Data starts = g.data<int32_t>("starts", {n + 1});
  const stfd::Data sources = g.data<int32_t>("sources", {g.dim("links")});
  const stfd::Data more = g.data<bool>("more", {});
  const stfd::Data share = g.temp<double>({n});
  const stfd::Data stranded = g.temp<double>({});  // The rank of pages without links goes to all.

  g.map("share = degree > 0 ? rank / degree : 0; if (degree == 0) stranded += rank;",
        {{"rank", read(rank)},
         {"degree", read(degrees)},
         {"share", write(share)},
         {"stranded", reduce(stranded, Reduction::kSum)}})
      .label("share out");
  g.parallel_for({n}, R"(
        double received = stranded / n;
        for (int e = starts(i); e < starts(i + 1); ++e) received += share(sources(e));
        const double next = (1 - damping) / n + damping * received;
        more = abs(next - rank(i)) > 1e-14;
        rank(i) = next;)",
                 {{"starts", read(starts)},
                  {"sources", read(sources)},
                  {"share", read(share)},
                  {"stranded", read(stranded)},
                  {"damping", kDamping},
                  {"n", n},
                  {"rank", stfd::rw(rank)},
                  {"more", reduce(more, Reduction::kOr)}})
      .label("gather");
  return g;
}

// Pushes rank along the links, where the graph pulls it.
std::vector<double> rank_on_cpu(const Web& web) {
  std::vector<double> rank(kPages, 1.0 / kPages);
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<double> next(kPages);
    double passed_on = 0;
    for (int page = 0; page < kPages; ++page) {
      for (const int target : web[page]) next[target] += kDamping * rank[page] / web[page].size();
      if (!web[page].empty()) passed_on += kDamping * rank[page];
    }
    for (int page = 0; page < kPages; ++page) rank[page] = next[page] + (1 - passed_on) / kPages;
  }
  return rank;
}

}  // namespace

int main() {
  const Web web = make_web();
  const Backlinks backlinks = reverse(web);

  stfd::Client client;
  const auto starts = client.array(backlinks.starts);
  const auto sources = client.array(backlinks.sources);
  const auto degrees = client.array(backlinks.degrees);
  const auto rank = client.host_array<double>({kPages}, stfd::Accessibility::kHost);
  std::ranges::fill(rank.span(), 1.0 / kPages);

  const stfd::Graph round = make_round();
  stfd::Graph graph("pagerank");
  const stfd::Data more = graph.temp<bool>({});
  graph.fill(more, true);
  graph.while_(more, kMaxRounds, [&] {
    graph.call(round, {{"rank", rank},
                       {"degrees", degrees},
                       {"starts", starts},
                       {"sources", sources},
                       {"more", more}});
  });
  const stfd::LoopReport loop = client.submit(graph).wait().loops.at(0);

  const std::vector<double> expected = rank_on_cpu(web);
  double error = 0;
  for (int page = 0; page < kPages; ++page) error += std::abs(rank.span()[page] - expected[page]);
  std::cout << "page " << std::ranges::max_element(rank.span()) - rank.span().begin()
            << " leads after " << loop.rounds << " rounds; error " << error << '\n';
  return !loop.reached_bound && error < 1e-9 ? 0 : 1;
}
