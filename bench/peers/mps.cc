#include "bench/peers/mps.h"

#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <thread>

namespace stfd::bench {
namespace {

constexpr char kMpsControl[] = "nvidia-cuda-mps-control";

}  // namespace

bool PrivateMps::IsInstalled() {
  return support::Child({"/bin/sh", "-c", std::string("command -v ") + kMpsControl})
      .ReadLine()
      .has_value();
}

PrivateMps::PrivateMps() {
  std::string folder = "/tmp/stfd-mps-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make a folder for MPS");
  folder_ = folder;
  options_.environment = {"CUDA_MPS_PIPE_DIRECTORY=" + folder, "CUDA_MPS_LOG_DIRECTORY=" + folder};
  // In the foreground, so that it ends with us.
  control_ = std::make_unique<support::Child>(
      std::vector<std::string>{"/bin/sh", "-c",
                               std::string("exec ") + kMpsControl + " -f >/dev/null 2>&1"},
      options_);
  for (int waited = 0; !std::filesystem::exists(folder_ / "control"); ++waited) {
    if (waited == 500) throw std::runtime_error("MPS did not start");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

PrivateMps::~PrivateMps() {
  try {
    support::Child request({"/usr/bin/env", kMpsControl}, options_);
    request.WriteLine("quit");
    if (request.Wait() == 0) control_->Wait();
    std::filesystem::remove_all(folder_);
  } catch (const std::exception& error) {
    std::cerr << "Quitting MPS: " << error.what() << '\n';
  }
}

}  // namespace stfd::bench
