// File descriptors cannot travel over gRPC, so they travel beside it and are named by tickets.
//
// The client opens another connection to the daemon's socket, sends one Request in one sendmsg,
// receives one Response and closes. The first byte tells the daemon that this is not gRPC. The
// token and the connection's user must both be those of an open session.
//
//   deposit: one descriptor goes with the request (SCM_RIGHTS); the response has a ticket, which
//            one BorrowBuffer can use.
//   redeem:  the request has a ticket from RingInfo or BufferInfo; the descriptors come with the
//            response. A ticket works once.
//
// These layouts never change; a new one would have another magic. All is little-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stfd::descriptors {

inline constexpr std::array<char, 8> kMagic = {'s', 't', 'f', 'd', '-', 'f', 'd', '1'};

using Token = std::array<char, 16>;

enum class Action : uint32_t { kDeposit = 1, kRedeem = 2 };

struct Request {
  std::array<char, 8> magic = kMagic;
  Token token{};  // Welcome.token.
  Action action{};
  uint32_t reserved = 0;
  uint64_t ticket = 0;
};

struct Response {
  uint32_t error = 0;  // An ErrorCode; 0 for success.
  uint32_t reserved = 0;
  uint64_t ticket = 0;
};

static_assert(sizeof(Request) == 40 && offsetof(Request, action) == 24);
static_assert(sizeof(Response) == 16);

}  // namespace stfd::descriptors
