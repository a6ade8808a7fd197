#include "daemon/compile/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "posix/unique_fd.h"

namespace stfd {

std::string ReadFile(const std::filesystem::path& path, size_t max_bytes) {
  const posix::UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts{};
  if (!file || fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) return "";
  std::string bytes(std::min<size_t>(facts.st_size, max_bytes), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t more = TEMP_FAILURE_RETRY(read(file.get(), &bytes[done], bytes.size() - done));
    if (more <= 0) return "";
    done += more;
  }
  return bytes;
}

bool WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  posix::UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file) return false;
  while (!bytes.empty()) {
    const ssize_t done = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (done < 0) return false;
    bytes.remove_prefix(done);
  }
  return close(file.Release()) == 0;  // Some file systems report a full disk only here.
}

std::vector<std::filesystem::path> RealRoots(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::filesystem::path> roots;
  for (const std::filesystem::path& path : paths) {
    std::error_code error;
    if (auto real = std::filesystem::canonical(path, error); !error)
      roots.push_back(std::move(real));
  }
  std::ranges::sort(roots);  // By components, so what is below a folder comes right after it.
  std::vector<std::filesystem::path> outermost;
  for (std::filesystem::path& root : roots) {
    if (outermost.empty() || !LiesIn(root, outermost.back())) outermost.push_back(std::move(root));
  }
  return outermost;
}

bool LiesIn(const std::filesystem::path& path, const std::filesystem::path& root) {
  return std::ranges::mismatch(path, root).in2 == root.end();
}

}  // namespace stfd
