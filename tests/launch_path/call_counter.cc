#include "tests/launch_path/call_counter.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <string>

namespace stfd::test {
namespace {

constinit CallCounts private_counts{};
constinit CallCounts* counts = &private_counts;
constinit uintptr_t code_begin = 0;
constinit uintptr_t code_end = 0;
constinit pthread_t main_thread{};

int NoteProgram(dl_phdr_info* program, size_t /*size*/, void* /*data*/) {
  for (int i = 0; i < program->dlpi_phnum; ++i) {
    const ElfW(Phdr) & segment = program->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    code_begin = program->dlpi_addr + segment.p_vaddr;
    code_end = code_begin + segment.p_memsz;
  }
  return 1;  // The libraries follow.
}

[[gnu::constructor]] void StartCounting() {
  main_thread = pthread_self();
  dl_iterate_phdr(NoteProgram, nullptr);
  const char* folder = std::getenv(kCountsFolderVariable);
  if (folder == nullptr) return;
  const std::string path = folder + ("/" + std::to_string(getpid()));
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return;
  if (ftruncate(file, sizeof(CallCounts)) == 0) {
    void* memory = mmap(nullptr, sizeof(CallCounts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory != MAP_FAILED) counts = static_cast<CallCounts*>(memory);
  }
  close(file);
}

[[maybe_unused]] void Count(std::atomic<uint64_t> CallCounts::* kind, void* caller) {
  const auto address = reinterpret_cast<uintptr_t>(caller);
  if (address >= code_begin && address < code_end && pthread_self() == main_thread)
    ++(counts->*kind);
}

template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

const CallCounts& OwnCallCounts() { return *counts; }

}  // namespace stfd::test

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
using stfd::test::CallCounts;
using stfd::test::Count;
using stfd::test::Next;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-new-delete-overloads)
void* operator new(size_t bytes) {
  static auto* const next = Next<void*(size_t)>("_Znwm");
  Count(&CallCounts::allocations, __builtin_return_address(0));
  return next(bytes);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static auto* const next = Next<int(pthread_mutex_t*)>("pthread_mutex_lock");
  Count(&CallCounts::locks, __builtin_return_address(0));
  return next(mutex);
}

ssize_t recvmsg(int socket, msghdr* message, int flags) {
  static auto* const next = Next<decltype(recvmsg)>("recvmsg");
  Count(&CallCounts::system_calls, __builtin_return_address(0));
  return next(socket, message, flags);
}

ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  static auto* const next = Next<decltype(sendmsg)>("sendmsg");
  Count(&CallCounts::system_calls, __builtin_return_address(0));
  return next(socket, message, flags);
}

int eventfd_write(int file, eventfd_t value) {
  static auto* const next = Next<decltype(eventfd_write)>("eventfd_write");
  Count(&CallCounts::system_calls, __builtin_return_address(0));
  return next(file, value);
}

// For futexes. Whatever follows the arguments that were given is passed on unseen.
long syscall(long number, ...) noexcept {
  static auto* const next = Next<long(long, ...)>("syscall");
  Count(&CallCounts::system_calls, __builtin_return_address(0));
  va_list list;
  va_start(list, number);
  long words[6];
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-new-delete-overloads)
#endif
