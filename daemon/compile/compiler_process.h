// The short-lived process that compiles one source. A compiler that crashes, hangs or eats memory
// takes only this with it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace stfd {

// It reads kSourceFile in its folder, writes kImageFile there, and prints its log.
inline constexpr const char* kSourceFile = "task.cc";
inline constexpr const char* kImageFile = "image";
// Its exit status when the tool that it needs is not installed.
inline constexpr int kCompilerMissing = 127;

struct CompilerJob {
  std::string folder;
  uint32_t compute_capability = 0;  // 0 for the host.
  std::string host_compiler;
};

int RunCompilerProcess(const CompilerJob& job);

// At most `max_bytes` of it; nothing if it cannot be read.
std::string ReadFile(const std::filesystem::path& path, size_t max_bytes);
bool WriteFile(const std::filesystem::path& path, const std::string& bytes);

}  // namespace stfd
