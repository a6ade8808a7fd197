"""Runs a command under the unit's SystemCallFilter= and MemoryDenyWriteExecute=, as systemd would.

With no command it prints the allowed calls, for $STFD_TEST_SYSTEM_CALLS on a host without systemd.
"""

import ctypes
import errno
import mmap
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

UNIT = Path(__file__).resolve().parents[2] / "packaging/systemd/stfd.service"
NUMBERS = Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h")
LOAD, AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
ALLOW, REFUSE = (RETURN, 0, 0, 0x7FFF0000), (RETURN, 0, 0, 0x50000 | errno.EPERM)
THIRD_ARGUMENT_AT = 32
SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 22, 38


def expand(name):
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    return set().union(*map(expand, re.findall(r"^ +([@\w-]+)$", listing, re.M)))


def allowed_calls():
    if given := os.environ.get("STFD_TEST_SYSTEM_CALLS"):
        return set(given.split())
    allowed = set()
    for negated, names in re.findall(r"^SystemCallFilter=(~?)(.*)$", UNIT.read_text(), re.M):
        calls = set().union(*map(expand, names.split()))
        allowed = allowed - calls if negated else allowed | calls
    return allowed


def confine():
    numbers = {name: int(n) for name, n in re.findall(r"__NR_(\w+) (\d+)", NUMBERS.read_text())}
    program = []
    for call, bits in (("mmap", mmap.PROT_WRITE | mmap.PROT_EXEC), ("mprotect", mmap.PROT_EXEC)):
        program += [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 4, numbers[call])]
        program += [
            (LOAD, 0, 0, THIRD_ARGUMENT_AT),
            (AND, 0, 0, bits),
            (IF_EQUAL, 0, 1, bits),
            REFUSE,
        ]
    program.append((LOAD, 0, 0, 0))
    for name in allowed_calls() & numbers.keys():
        program += [(IF_EQUAL, 0, 1, numbers[name]), ALLOW]
    code = b"".join(struct.pack("HBBI", *step) for step in [*program, REFUSE])
    buffer = ctypes.create_string_buffer(code)
    description = struct.pack("HP", len(program) + 1, ctypes.addressof(buffer))
    libc = ctypes.CDLL(None)
    assert libc.prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
    assert libc.prctl(SET_SECCOMP, 2, description, 0, 0) == 0


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*sorted(allowed_calls()))
    else:
        confine()
        os.execvp(sys.argv[1], sys.argv[1:])
