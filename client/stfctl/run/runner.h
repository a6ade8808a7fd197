#pragma once

#include <map>
#include <string>

#include "stfd/v1/session.pb.h"

namespace stfd::ctl {

// The maps go by the names of slots, or by their indices.
struct Job {
  std::string file;
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
  std::map<std::string, std::string> values;
  bool only_draw = false;
};

// As a client of the daemon. Outputs are written only if the launch succeeds. Errors are thrown.
v1::CommandDone RunJob(const std::string& socket, const Job& job);

}  // namespace stfd::ctl
