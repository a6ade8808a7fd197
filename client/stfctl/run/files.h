#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace stfd::ctl {

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw std::runtime_error(absl::StrCat(pieces...));
}

inline std::ifstream OpenToRead(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) Refuse(path, " is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file) Refuse("cannot read ", path, ": ", std::strerror(errno));
  return file;
}

// Fewer at its end. Memory grows with what is there, not with what is asked for.
inline std::string ReadUpTo(std::istream& file, uint64_t bytes) {
  constexpr uint64_t kPiece = 1 << 20;
  std::string text;
  while (file && text.size() < bytes) {
    const size_t had = text.size();
    text.resize(had + std::min(bytes - had, kPiece));
    text.resize(had +
                file.read(&text[had], static_cast<std::streamsize>(text.size() - had)).gcount());
  }
  return text;
}

}  // namespace stfd::ctl
