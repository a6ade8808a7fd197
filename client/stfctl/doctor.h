#pragma once

#include <string>

#include "stfd/v1/admin.pb.h"

namespace stfd::ctl {

// Checks the way from this process to the devices and back. For the last part it is a client.
v1::CheckUpResponse Examine(const std::string& socket);

}  // namespace stfd::ctl
