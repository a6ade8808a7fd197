// The client's end of stfd/v1/descriptors.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "posix/unique_fd.h"

namespace stfd::detail {

uint64_t Deposit(const std::string& socket, const std::string& token, int fd);
std::vector<posix::UniqueFd> Redeem(const std::string& socket, const std::string& token,
                                    uint64_t ticket, size_t count);

}  // namespace stfd::detail
