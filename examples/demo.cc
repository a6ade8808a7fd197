// Starts a private daemon, runs client processes that share one cached graph, and shows the cache.
#include <exception>
#include <iostream>
#include <list>
#include <string>

#include "client/cpp/admin.h"
#include "examples/support/private_daemon.h"

namespace {

using stfd::support::BuiltFile;
using stfd::support::Child;

bool run_clients(const std::string& socket, int first, int last) {
  std::list<Child> clients;
  for (int number = first; number <= last; ++number) {
    clients.emplace_back(
        std::vector<std::string>{BuiltFile("examples/demo_client"), std::to_string(number)},
        Child::Options{.environment = {"STFD_SOCKET=" + socket}});
  }
  bool ok = true;
  for (Child& client : clients) {
    std::cout << "  " << client.ReadAll() << std::flush;
    ok &= client.Wait() == 0;
  }
  return ok;
}

}  // namespace

int main() try {
  // Else the graph is fused in the background, and has two entries or one as time allows.
  stfd::support::PrivateDaemon daemon({"--fuse-after", "0"});
  const stfd::v1::GetStatusResponse status = stfd::get_status(daemon.socket());
  std::cout << "Back end: " << status.backend() << " (" << status.devices(0).name() << ")\n";

  std::cout << "\nOne client builds a graph, launches it and leaves:\n";
  bool ok = run_clients(daemon.socket(), 1, 1);
  std::cout << "\nThree more find it in the cache, and patch in their own memory and numbers:\n";
  ok &= run_clients(daemon.socket(), 2, 4);

  Child stfctl({BuiltFile("client/stfctl/stfctl"), "--socket", daemon.socket(), "cache", "stats"});
  std::cout << "\n$ stfctl cache stats\n" << stfctl.ReadAll();
  ok &= stfctl.Wait() == 0;
  ok &= stfd::get_cache_stats(daemon.socket()).devices(0).entries() == 1;
  ok &= daemon.Stop() == 0;
  std::cout << (ok ? "\nAll results are correct, from one cache entry.\n" : "\nThe demo FAILED.\n");
  return ok ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
