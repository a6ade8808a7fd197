"""The client's side of the launch ring. See stfd/v1/ring.h for the layout and the rules."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable

from stfd import _posix
from stfd.errors import Error, Limit, LimitExceededError, QuotaExceededError, error_of
from stfd.reports import LoopReport, Report

LAYOUT_VERSION = 1
COMPLETIONS = 256
LOOP_RECORDS = 24
STREAM_PAIRS = 64
STREAMS_AT = 4096
RECORD_AREA_BYTES = 512 * 1024
MAX_RECORD_BYTES = RECORD_AREA_BYTES // 2
_COMPLETIONS_AT = 12288
_COMPLETION_BYTES = 512
_MESSAGE_AT = 128
_RECORDS_AT = 143360

# Indices into `longs` and into `words`.
TAIL, _HEAD = 0, 128 // 8
_SLEEPERS, ENGINE_SLEEPING, _COMPLETED, FAILURES = 64 // 4, 192 // 4, 256 // 4, 320 // 4
WAITING = 196 // 4
SLEEP_AT_ONCE = 2  # One of its values.
ENGINE_CORES = 200 // 4

# A record's header, in two parts. All of the second is known before the record is numbered.
NUMBERED = struct.Struct("<QQQH").pack
_UNNUMBERED = struct.Struct("<BBHHIII4x").pack
HEADER_BYTES = 48
_LAUNCH_RECORD = 1
VIEW, REAL, INTEGER, UNSIGNED, RAW, WAIT, SIGNAL, DEADLINE = range(1, 9)
# The error, then the fields of a Report.
_SUCCESS = struct.Struct("<8xHBBIIIQQQ8xII16xQQIII")
_FAILURE = struct.Struct("<8xH38xII8xQQ")
_LOOP = struct.Struct("<I??2xQ")


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


# Where in `longs` each completion has its sequence number.
SEQUENCE_INDEX = tuple((_COMPLETIONS_AT + i * _COMPLETION_BYTES) // 8 for i in range(COMPLETIONS))

# Its size, its first word, its prepared graph, and all that follows the completion's index.
Record = tuple[int, int, int, bytes]


def launch_record(
    prepared: int,
    policy: int,
    order: tuple[int, int] | None,
    file: bytes,
    line: int,
    bindings: list[bytes],
) -> Record:
    """`order` is the pair of a stream, and its value."""
    body = padded(file) + b"".join(bindings)
    size = HEADER_BYTES + len(body)
    pair, value = order or (0, 0)
    rest = _UNNUMBERED(policy, order is not None, pair, len(file), value, line, len(bindings))
    return size, size | _LAUNCH_RECORD << 32 | HEADER_BYTES << 48, prepared, rest + body


class Ring:
    def __init__(self, memory: int, doorbell: int) -> None:
        size = _RECORDS_AT + RECORD_AREA_BYTES
        self._doorbell = os.dup(doorbell)
        self._mapping = _posix.Mapping(memory, size)
        self.address = self._mapping.address
        self._bytes = memoryview((ctypes.c_char * size).from_address(self.address)).cast("B")
        # An item of these is loaded or stored in one instruction; struct would first clear it.
        self.words = self._bytes.cast("I")
        self.longs = self._bytes.cast("Q")
        self._records = self._bytes[_RECORDS_AT:]
        self._sleeping = threading.Lock()
        self.room_until = RECORD_AREA_BYTES

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self._doorbell)

    def has_room(self, size: int) -> bool:
        end = self.longs[TAIL] + size
        if end > self.room_until:
            self.room_until = self.longs[_HEAD] + RECORD_AREA_BYTES
        return end <= self.room_until

    def stage(self, tail: int, record: bytes) -> None:
        at = tail % RECORD_AREA_BYTES
        end = at + len(record)
        if end <= RECORD_AREA_BYTES:
            self._records[at:end] = record
        else:
            self._records[at:] = record[: RECORD_AREA_BYTES - at]
            self._records[: end - RECORD_AREA_BYTES] = record[RECORD_AREA_BYTES - at :]

    def wake_engine(self) -> None:
        """A lock must have been released since the tail was stored: that is the memory fence."""
        if self.words[ENGINE_SLEEPING] and self.longs[TAIL] != self.longs[_HEAD]:
            os.write(self._doorbell, (1).to_bytes(8, "little"))

    def sleep(self, awake: Callable[[], bool], seconds: float) -> None:
        """Until the next completion, unless `awake` says that the awaited one is there."""
        self.wake_engine()  # In case a signal came between publishing and waking.
        with self._sleeping:
            self.words[_SLEEPERS] += 1
        try:
            seen = self.words[_COMPLETED]
            if not awake():
                _posix.futex_wait(self.address + 4 * _COMPLETED, seen, seconds)
        finally:
            with self._sleeping:
                self.words[_SLEEPERS] -= 1

    def make_way(self) -> bool:
        """Leaves the cores that the engine asks for. False if this thread should, and cannot."""
        cores = self.words[ENGINE_CORES] - 1, self.words[ENGINE_CORES + 1] - 1
        return _posix.current_core() not in cores or _posix.leave_cores(cores)

    def wake_sleepers(self) -> None:
        """One that is just falling asleep misses this, so all sleeps are short."""
        _posix.futex_wake_all(self.address + 4 * _COMPLETED)

    def outcome(self, completion: int) -> Report | Error:
        at = _COMPLETIONS_AT + completion * _COMPLETION_BYTES
        fields = _SUCCESS.unpack_from(self._bytes, at)
        if fields[0]:
            return self._error(at)
        if not fields[10]:
            return Report(fields)
        records = self._bytes[at + _MESSAGE_AT :][: min(fields[10], LOOP_RECORDS) * _LOOP.size]
        loops = _LOOP.iter_unpack(records)
        return Report(fields, tuple(LoopReport(t, n, bound, by) for t, bound, by, n in loops))

    def _error(self, at: int) -> Error:
        code, task, length, size, limit = _FAILURE.unpack_from(self._bytes, at)
        message = self._bytes[at + _MESSAGE_AT : at + _COMPLETION_BYTES][:length]
        error = error_of(code, str(message, "utf-8", "replace"))
        error.task = task - 1 if task else None
        if isinstance(error, LimitExceededError | QuotaExceededError):
            error.limit = Limit(size, limit)
        return error
