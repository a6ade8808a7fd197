#include "daemon/compile/syscall_filter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "daemon/base/errors.h"

#ifndef __x86_64__
#error "The compiler's sandbox knows only the system calls of x86-64."
#endif

namespace stfd {
namespace {

// Newer than the headers that we build with.
constexpr uint32_t kNotifyListener = 0x7fc00000;
constexpr unsigned kNewListener = 1 << 3;

// The first rule that matches decides.
class CallFilter {
 public:
  CallFilter() {
    Load(offsetof(seccomp_data, arch));
    code_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, AUDIT_ARCH_X86_64});
    Return(SECCOMP_RET_KILL_PROCESS);
    Load(offsetof(seccomp_data, nr));
  }

  void Answer(std::initializer_list<uint32_t> calls, uint32_t action) {
    for (const uint32_t call : calls) {
      SkipUnless(call, 1);
      Return(action);
    }
  }
  void Allow(std::initializer_list<uint32_t> calls) { Answer(calls, SECCOMP_RET_ALLOW); }
  // For arguments of which the kernel reads 32 bits.
  void AllowIf(uint32_t call, size_t argument, uint32_t mask, uint32_t value) {
    SkipUnless(call, 5);
    Load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
    code_.push_back({BPF_ALU | BPF_AND | BPF_K, 0, 0, mask});
    SkipUnless(value, 1);
    Return(SECCOMP_RET_ALLOW);
    Load(offsetof(seccomp_data, nr));
  }

  // It points into this object. With ENOSYS, glibc falls back from newer calls to those we know.
  sock_fprog Finish() {
    Return(SECCOMP_RET_ERRNO | ENOSYS);
    return {static_cast<uint16_t>(code_.size()), code_.data()};
  }

 private:
  void Load(uint32_t offset) { code_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}); }
  void SkipUnless(uint32_t value, uint8_t count) {
    code_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, count, value});
  }
  void Return(uint32_t action) { code_.push_back({BPF_RET | BPF_K, 0, 0, action}); }

  std::vector<sock_filter> code_;
};

CallFilter CompilerCalls(bool runs_programs) {
  CallFilter filter;
  // Descriptors that it has.
  filter.Allow({SYS_read, SYS_write, SYS_lseek, SYS_close, SYS_fstat, SYS_pread64, SYS_pwrite64,
                SYS_readv, SYS_writev, SYS_getdents64, SYS_ftruncate, SYS_fallocate, SYS_dup,
                SYS_dup2, SYS_dup3, SYS_pipe, SYS_pipe2, SYS_poll, SYS_ppoll});
  for (const uint32_t command : {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL})
    filter.AllowIf(SYS_fcntl, 1, ~0U, command);
  filter.Answer({SYS_ioctl}, SECCOMP_RET_ERRNO | ENOTTY);
  // Facts about files, but not their contents.
  filter.Allow({SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_readlink, SYS_readlinkat,
                SYS_access, SYS_faccessat, SYS_faccessat2, SYS_statfs, SYS_fstatfs, SYS_getcwd});
  // Linkers make their output executable, which it need not be.
  filter.Answer({SYS_chmod, SYS_fchmod, SYS_fchmodat}, SECCOMP_RET_ERRNO | 0);
  // Its own memory, threads and signals.
  filter.Allow({SYS_brk,
                SYS_mmap,
                SYS_munmap,
                SYS_mremap,
                SYS_mprotect,
                SYS_futex,
                SYS_rseq,
                SYS_set_robust_list,
                SYS_set_tid_address,
                SYS_arch_prctl,
                SYS_sched_yield,
                SYS_rt_sigaction,
                SYS_rt_sigprocmask,
                SYS_rt_sigreturn,
                SYS_rt_sigsuspend,
                SYS_sigaltstack,
                SYS_restart_syscall,
                SYS_madvise,
                SYS_exit,
                SYS_exit_group});
  filter.AllowIf(SYS_clone, 0,
                 CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC |
                     CLONE_NEWUTS | CLONE_NEWCGROUP | CLONE_PARENT,
                 0);
  filter.AllowIf(SYS_prlimit64, 0, ~0U, 0);
  filter.AllowIf(SYS_tgkill, 0, ~0U, getpid());  // For abort.
  // Facts about itself and the machine, and time.
  filter.Allow({SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgrp, SYS_getuid, SYS_geteuid,
                SYS_getgid, SYS_getegid, SYS_getgroups, SYS_getrlimit, SYS_getrusage, SYS_umask,
                SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_sched_getaffinity});
  filter.Allow({SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_clock_gettime,
                SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_times, SYS_nanosleep,
                SYS_clock_nanosleep});
  if (runs_programs)
    filter.Allow({SYS_execve, SYS_fork, SYS_vfork, SYS_wait4, SYS_waitid, SYS_chdir, SYS_fchdir});
  return filter;
}

absl::Status InstallFilter(CallFilter filter) {
  const sock_fprog program = filter.Finish();
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    return SystemError("installing a seccomp filter");
  return absl::OkStatus();
}

}  // namespace

absl::Status FilterCallsBesideLandlock(bool runs_programs) {
  CallFilter filter = CompilerCalls(runs_programs);
  // Landlock's first ABI lets a file be truncated by opening it for anything but writing.
  for (const auto& [call, flags] : {std::pair(SYS_open, 1), std::pair(SYS_openat, 2)}) {
    filter.AllowIf(call, flags, O_TRUNC, 0);
    filter.AllowIf(call, flags, O_ACCMODE, O_WRONLY);
    filter.AllowIf(call, flags, O_ACCMODE, O_RDWR);
  }
  filter.Allow({SYS_unlink, SYS_rename});
  return InstallFilter(std::move(filter));
}

absl::Status FilterCallsAndTrapOpens() {
  CallFilter filter = CompilerCalls(/*runs_programs=*/false);
  filter.Allow({SYS_sendmsg, SYS_recvmsg});  // Its only socket leads to the broker.
  filter.Answer({SYS_open, SYS_openat}, SECCOMP_RET_TRAP);
  return InstallFilter(std::move(filter));
}

absl::StatusOr<posix::UniqueFd> FilterCallsAndNotify() {
  CallFilter filter = CompilerCalls(/*runs_programs=*/true);
  filter.Allow({SYS_sendmsg});  // To hand the listener over.
  filter.Answer({SYS_open, SYS_openat, SYS_unlink, SYS_rename}, kNotifyListener);
  const sock_fprog program = filter.Finish();
  posix::UniqueFd listener(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kNewListener, &program));
  if (!listener) return SystemError("installing a seccomp filter with a listener");
  return listener;
}

}  // namespace stfd
