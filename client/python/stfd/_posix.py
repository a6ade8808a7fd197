"""The few system calls that Python lacks."""

import ctypes
import mmap
import os
import platform
from collections.abc import Iterable

from stfd.errors import OutOfMemoryError

# The ring relies on its order of loads and stores, and the futex on its number.
IS_X86_64 = platform.machine() == "x86_64"

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.syscall.argtypes = [ctypes.c_long, ctypes.c_void_p, *[ctypes.c_long] * 2, ctypes.c_void_p]
_libc.sched_setaffinity.argtypes = [ctypes.c_int, ctypes.c_size_t, ctypes.c_char_p]
_FUTEX, _WAIT, _WAKE = 202, 0, 1
_GET_SECCOMP = 21
_ALL_CORES = b"\xff" * 128

# Unlike os.sched_yield in most versions, it also lets go of the interpreter's lock.
yield_core = _libc.sched_yield
current_core = _libc.sched_getcpu


def leave_cores(cores: Iterable[int]) -> bool:
    """Moves the calling thread if it can. Its affinity is the same afterwards."""
    # A filter may kill a process for setting its affinity.
    if _libc.prctl(_GET_SECCOMP) != 0:
        return False
    try:
        allowed = os.sched_getaffinity(0)
        if not (others := allowed.difference(cores)):
            return False
        try:
            os.sched_setaffinity(0, others)
            # The kernel remembers what was asked for. One that had its whole cpuset grows with it.
            _libc.sched_setaffinity(0, len(_ALL_CORES), _ALL_CORES)
        finally:  # Also after Ctrl-C.
            if os.sched_getaffinity(0) != allowed:
                os.sched_setaffinity(0, allowed)
    except OSError:
        return False
    return True


def futex_wait(address: int, expected: int, seconds: float) -> None:
    """Also ends on a signal."""
    timeout = (ctypes.c_long * 2)(*divmod(int(seconds * 1e9), 10**9))
    _libc.syscall(_FUTEX, address, _WAIT, expected, timeout)


def futex_wake_all(address: int) -> None:
    _libc.syscall(_FUTEX, address, _WAKE, 2**31 - 1, None)


class Mapping:
    """Shared pages. Python's own mmap would hold a descriptor for each."""

    _size = 0
    _unmap = _libc.munmap  # The module may be gone before the last of them.

    def __init__(self, fd: int, size: int, offset: int = 0, writable: bool = True) -> None:
        within_page = offset % mmap.PAGESIZE
        protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        start = _libc.mmap(None, within_page + size, protection, flags, fd, offset - within_page)
        if start == ctypes.c_void_p(-1).value:
            cause = os.strerror(ctypes.get_errno())
            raise OutOfMemoryError(f"cannot map {size} bytes into this process: {cause}")
        self._start, self._size = start, within_page + size
        self.address: int = start + within_page

    def __del__(self) -> None:
        if self._size:
            self._unmap(self._start, self._size)
