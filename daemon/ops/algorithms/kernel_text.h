// Joins the files under kernels/, which the daemon holds as text, into one source.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stfd::algorithms {

class KernelText {
 public:
  // Appends a file such as "gpu/scan.cuh" after those that it includes, each only once.
  void Include(std::string_view name);
  void Append(std::string_view text) { text_ += text; }

  std::string Take() { return std::move(text_); }

 private:
  std::string text_;
  std::vector<std::string> included_;
};

}  // namespace stfd::algorithms
