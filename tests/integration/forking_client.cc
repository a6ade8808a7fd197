// A client that forks, for fork_test.cc. It writes one line for each thing that it has tried.
//
//   forking_client SOCKET ring|grpc SCENE
//
// In the scene "use" the child tries everything, destroys everything and exits. In "linger" it
// lives until its input ends, in "exec" it becomes a new client, and in "early" the fork comes
// before the parent has connected.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stfd/raw_resource.h"
#include "stfd/stfd.h"

namespace {

using Words = std::vector<std::string>;

void Say(const std::string& line) { std::cout << line + '\n' << std::flush; }

std::string OutcomeOf(const std::function<void()>& use) {
  try {
    use();
    return "worked";
  } catch (const stfd::Error& error) {
    return std::to_string(static_cast<int>(error.code())) + " " + error.what();
  }
}

// One of everything, with a launch and its callback under way.
class Belongings {
 public:
  explicit Belongings(const stfd::ClientOptions& options) : options_(options), client_(options) {
    graph_.copy(on_device_, on_host_);
    prepared_ = client_.prepare(graph_);
    client_.submit(graph_).wait();
    held_ = prepared_.launch({}, {.waits = {client_.open_fence(gate_.token()).at(1)}});
    held_.then([this](const stfd::Report&, const stfd::Error*) { ++callbacks_; });
  }
  ~Belongings() { resource_.deallocate(block_, std::nullopt); }

  void TryEverything() {
    const std::vector<std::pair<std::string, std::function<void()>>> uses = {
        {"allocate", [&] { client_.zeros<int32_t>({1}); }},
        {"submit", [&] { client_.submit(graph_); }},
        {"prepare", [&] { client_.prepare(graph_); }},
        {"synchronize", [&] { client_.synchronize(); }},
        {"devices", [&] { client_.devices(); }},
        {"fence", [&] { other_.signal(gate_.at(1)); }},
        {"launch", [&] { prepared_.launch({}); }},
        {"wait", [&] { held_.wait(); }},
        {"wait_for", [&] { held_.wait_for({}); }},
        {"then", [&] { held_.then([](const stfd::Report&, const stfd::Error*) {}); }},
        {"read", [&] { on_device_.to_vector(); }},
        {"span", [&] { on_host_.span()[0] = -1; }},
        {"seal", [&] { on_host_.seal(); }},
        {"release", [&] { on_device_.release(); }},
        {"resource", [&] { resource_.allocate(1, 1); }},
        {"view", [&] { resource_.view(block_, stfd::DataType::kUint8, {1}); }},
        {"trim", [&] { resource_.trim(); }},
        {"connect", [&] { const stfd::Client another(options_); }}};
    for (const auto& [name, use] : uses) Say(name + ": " + OutcomeOf(use));
  }

  // Lets the launch run, and makes another.
  bool Works() {
    other_.signal(gate_.at(1)).wait();
    held_.wait();
    on_device_.write(std::vector<int32_t>{7});
    prepared_.launch({}).wait();
    while (callbacks_ == 0) usleep(1000);
    const stfd::AnyView view = resource_.view(block_, stfd::DataType::kUint8, {1});
    stfd::Graph fill;
    fill.fill(view, 9);
    client_.submit(fill).wait();
    return on_host_.span()[0] == 7 && *static_cast<uint8_t*>(block_) == 9;
  }

 private:
  stfd::ClientOptions options_;
  std::atomic<int> callbacks_ = 0;
  stfd::Client client_;
  stfd::Client other_{options_};
  stfd::Fence gate_ = other_.create_fence();
  stfd::Array<int32_t> on_device_ = client_.zeros<int32_t>({1});
  stfd::Array<int32_t> on_host_ = client_.host_array<int32_t>({1});
  stfd::detail::Resource resource_{client_, stfd::Accessibility::kHost, std::nullopt};
  void* block_ = resource_.allocate(1, 1);
  stfd::Graph graph_;
  stfd::Prepared prepared_;
  stfd::Future held_;
};

int PlayChild(const Words& words, const stfd::ClientOptions& options,
              std::unique_ptr<Belongings> belongings) {
  alarm(60);
  const std::string& scene = words.at(3);
  if (scene == "use") belongings->TryEverything();
  if (scene == "early") Say(Belongings(options).Works() ? "the child works" : "the child is wrong");
  if (scene == "exec") {
    execl("/proc/self/exe", "forking_client", words[1].c_str(), words[2].c_str(), "alone", nullptr);
    return EXIT_FAILURE;
  }
  if (scene == "linger") {
    Say("the child lingers");
    for (std::string line; std::getline(std::cin, line);) Say("the child lives");
  }
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) {
  alarm(120);  // Turns a hang into a failure.
  const Words words(argv, argv + argc);
  const std::string& scene = words.at(3);
  const stfd::ClientOptions options{
      .socket = words.at(1),
      .transport = words.at(2) == "grpc" ? stfd::Transport::kGrpc : stfd::Transport::kAuto};
  if (scene == "alone") {
    Say(Belongings(options).Works() ? "the child works" : "the child is wrong");
    return EXIT_SUCCESS;
  }

  std::unique_ptr<Belongings> belongings;
  if (scene == "early") {
    // An attempt that fails does not count.
    OutcomeOf([&] { const stfd::Client nobody({.socket = options.socket + ".missing"}); });
  } else {
    belongings = std::make_unique<Belongings>(options);
  }
  const pid_t child = fork();
  if (child == 0) return PlayChild(words, options, std::move(belongings));
  int status = -1;
  waitpid(child, &status, 0);
  Say("the child's status is " + std::to_string(status));
  if (belongings == nullptr) belongings = std::make_unique<Belongings>(options);
  Say(belongings->Works() ? "the parent works" : "the parent is wrong");
}
