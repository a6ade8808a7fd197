// What goes into a compiler, and what comes out.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/base/digest.h"

namespace stfd {

// As stfd.v1.LoadModule. Code for the host has only `text`.
struct SourceUnit {
  struct Header {
    std::string name;
    std::string text;
  };

  std::string text;
  std::vector<std::string> defines;
  std::vector<Header> headers;
  std::vector<std::string> name_expressions;
  std::string name;
  // NVRTC's first stage still joins products and sums, but its assembler would also join those of
  // different fused tasks.
  bool assembler_keeps_rounding = false;

  bool HasOptions() const {
    return !defines.empty() || !headers.empty() || !name_expressions.empty() || !name.empty();
  }
};

struct CompiledCode {
  std::string image;
  std::string log;                             // Warnings.
  std::map<std::string, std::string> symbols;  // By name expression.
};

// For a client's unit. Afterwards each option fits on one line of source text.
absl::Status CheckSourceUnit(const SourceUnit& unit);

Digest DigestOf(const SourceUnit& unit);

}  // namespace stfd
