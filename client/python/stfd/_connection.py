"""Numbers commands, sends them by ring or gRPC, and matches the answers.

KeyboardInterrupt arrives only at calls and jumps. So a command takes its number and is handed over
in one run of plain stores: a number that was skipped would stop the session for good.
"""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable

from stfd import _posix, _ring
from stfd._descriptors import Descriptors
from stfd._failures import Failures, Pending, error_from
from stfd._protocol import FAULT_KINDS, Message, SessionRequest, build
from stfd._rpc import RpcStream
from stfd.errors import (
    Error,
    Limit,
    LimitExceededError,
    UnavailableError,
    UndefinedInputError,
    UnsupportedError,
)
from stfd.reports import Notice, Report

_SPINS = range(800)  # About 20 µs, in which other threads cannot run.
NAP_SECONDS = 0.05


class Connection:
    def __init__(self, path: str, hello: Message, poll_time: float) -> None:
        self.sending = threading.RLock()  # Held from choosing a number to handing the command over.
        self.failures = Failures()
        self.notices: deque[Notice] = deque(maxlen=64)
        self.ring: _ring.Ring | None = None
        self.ended: Error | None = None  # Why, once nothing more can be sent.
        self.forked = False
        self.on_end: list[Callable[[], None]] = []
        self.release_later: Callable[[int], None] = lambda id: None  # The housekeeper's.
        self.in_ring: dict[int, Pending] = {}  # By sequence number.
        self._lock = threading.RLock()
        self._by_tag: dict[int, Pending] = {}
        self._free_completions = deque(range(_ring.COMPLETIONS))
        self._next_sequence = self._next_tag = 1
        self._failures_seen = 0
        self._poll_time = poll_time
        self._places = 2
        self._max_request_bytes: float = math.inf
        self._rpc = RpcStream(path, self._on_response, self._on_end)
        self._rpc.start()
        try:
            self.welcome = self.ask(hello).welcome
        except BaseException:
            self._rpc.abort()
            raise
        self.features = frozenset(self.welcome.features)
        self.descriptors = Descriptors(path, self.welcome.token)
        self._places = max(self.welcome.limits.requests_in_flight, 2)
        self._max_request_bytes = self.welcome.limits.message_bytes - 64

    def require(self, feature: str) -> None:
        if feature not in self.features:
            raise UnsupportedError(
                f"the daemon (version {self.welcome.daemon_version}, {self.welcome.backend} back "
                f"end) lacks the feature {feature!r}"
            )

    def open_ring(self) -> _ring.Ring:
        with self.sending:
            if self.ring is None:
                if not _posix.IS_X86_64:
                    raise UnsupportedError("the launch ring needs x86-64")
                request = SessionRequest(open_ring={"layout_version": _ring.LAYOUT_VERSION})
                with self.descriptors.redeem(self.ask(request).ring.ticket, 2) as fds:
                    self.ring = _ring.Ring(*fds)
            return self.ring

    def check(self) -> None:
        """Raises what nobody has looked at, or why the session is over."""
        self.raise_unseen()
        if self.ended:
            raise self.ended.reworded()

    def raise_unseen(self) -> None:
        ring = self.ring
        if ring and ring.words[_ring.FAILURES] != self._failures_seen and not self.ended:
            failures = ring.words[_ring.FAILURES]
            self.harvest_all()
            self._failures_seen = failures
        if self.failures.unraised and (error := self.failures.take()):
            raise error

    def call(self, **body: object) -> Message:
        self.check()
        return self.ask(build(SessionRequest, **body))

    def ask(self, request: Message) -> Message:
        pending = Pending()
        try:
            return self.answer(self.post(request, pending))
        except Error:
            raise
        except BaseException:
            # After Ctrl-C nobody will hold what it makes, and others may be waiting for that.
            if not request.HasField("map_buffer"):
                self.add_hook(pending, lambda: self._discard(pending))
            raise

    def _discard(self, pending: Pending) -> None:
        kind = pending.response.WhichOneof("body") if pending.response else None
        if kind in ("buffer", "module", "prepared", "fence"):
            self.release_later(getattr(pending.response, kind).id)

    def answer(self, pending: Pending) -> Message:
        """Waits, and raises its error."""
        if not pending.done or self.forked:
            self.wait(pending)
        if pending.error is None:
            return pending.response
        self.failures.observe(pending)
        if isinstance(pending.error, UndefinedInputError) and (cause := self.failures.take()):
            raise cause
        raise pending.error.reworded()

    def command(self, pending: Pending | None = None, **body: object) -> Pending:
        request = build(SessionRequest, command=body)
        with self.sending:
            return self.post(request, pending)

    def check_size(self, request: Message) -> None:
        """gRPC would end the whole session over it."""
        if (size := request.ByteSize()) > self._max_request_bytes:
            limit = self.welcome.limits.message_bytes
            error = LimitExceededError(f"too many bytes in a request: {size}; the limit is {limit}")
            error.limit = Limit(size, limit)
            raise error

    def has_place(self, cancelling: bool = False) -> bool:
        # The last is for cancelling, which may be the only way to free the others.
        return len(self._by_tag) < self._places - (not cancelling) or self.ended is not None

    def wait_for_place(self, cancelling: bool = False) -> None:
        nap = 20e-6
        while not self.has_place(cancelling):
            time.sleep(nap)
            nap = min(2 * nap, 0.005)

    def post(self, request: Message, pending: Pending | None = None) -> Pending:
        """For a command, hold `sending`."""
        self.check_size(request)
        pending = pending or Pending()
        cancelling = request.HasField("cancel")
        while True:
            self.wait_for_place(cancelling)
            with self._lock:
                if self.has_place(cancelling):
                    self._hand_over(request, pending)
                    return pending

    def _hand_over(self, request: Message, pending: Pending) -> None:
        if self.ended:
            raise self.ended.reworded()
        tag = request.tag = self._next_tag
        sequence, commands = 0, int(request.HasField("command"))
        if commands:
            sequence = request.command.sequence = self._next_sequence
        data = request.SerializeToString()
        self._next_tag += 1
        self._next_sequence += commands
        pending.sequence = sequence
        self._by_tag[tag] = pending
        self._rpc.send(data)

    def wait_for_ring_room(self, ring: _ring.Ring, size: int) -> None:
        """Hold `sending`."""
        while not self._free_completions and not self.ended:
            if not self.harvest_all():
                ring.sleep(lambda: self.harvest_all() or bool(self._free_completions), NAP_SECONDS)
        while not ring.has_room(size) and not self.ended:
            ring.wake_engine()
            time.sleep(20e-6)

    def publish(self, ring: _ring.Ring, pending: Pending, record: _ring.Record) -> None:
        """Hold `sending`. Its own checks are the quick ones, since every launch passes here."""
        size, head, prepared, rest = record
        free, tail = self._free_completions, ring.longs[_ring.TAIL]
        if not free or tail + size > ring.room_until:
            self.wait_for_ring_room(ring, size)
        with self._lock:
            if self.ended:
                raise self.ended.reworded()
            sequence, completion = self._next_sequence, free[0]
            ring.stage(tail, _ring.NUMBERED(head, sequence, prepared, completion) + rest)
            del free[0]
            pending.sequence = sequence
            pending.completion = completion
            self._next_sequence = sequence + 1
            self.in_ring[sequence] = pending
            ring.longs[_ring.TAIL] = tail + size
        if ring.words[_ring.ENGINE_SLEEPING]:
            ring.wake_engine()

    def publish_all(self, ring: _ring.Ring, launches: list[tuple[Pending, _ring.Record]]) -> None:
        """Hold `sending`. The tail is stored once for as many as there is room for."""
        free, left = self._free_completions, launches[::-1]
        while left:
            self.wait_for_ring_room(ring, left[-1][1][0])
            with self._lock:
                if self.ended:
                    raise self.ended.reworded()
                tail = ring.longs[_ring.TAIL]
                try:
                    while left and free and tail + left[-1][1][0] <= ring.room_until:
                        pending, (size, head, prepared, rest) = left.pop()
                        sequence, completion = self._next_sequence, free[0]
                        ring.stage(
                            tail, _ring.NUMBERED(head, sequence, prepared, completion) + rest
                        )
                        del free[0]
                        pending.sequence = sequence
                        pending.completion = completion
                        self._next_sequence = sequence + 1
                        self.in_ring[sequence] = pending
                        tail += size
                finally:  # Also after Ctrl-C.
                    ring.longs[_ring.TAIL] = tail
            ring.wake_engine()

    def poll(self, pending: Pending) -> bool:
        ring = self.ring
        if pending.done or pending.completion < 0 or ring is None:
            return pending.done
        if ring.longs[_ring.SEQUENCE_INDEX[pending.completion]] == pending.sequence:
            self._harvest(ring, pending)
        return pending.done

    def harvest_all(self) -> bool:
        """Whether any launch in the ring had ended."""
        return sum(map(self.poll, list(self.in_ring.values()))) > 0

    def wait(self, pending: Pending, timeout: float | None = None) -> bool:
        if self.forked:
            self.check()
        ring = self.ring
        if pending.completion < 0 or ring is None:
            # No Condition: an interrupt can leave that with its lock in the wrong state.
            gate = threading.Lock()
            gate.acquire()
            self.add_hook(pending, gate.release)
            seconds = -1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX)
            return gate.acquire(timeout=seconds)
        longs, at, sequence = ring.longs, _ring.SEQUENCE_INDEX[pending.completion], pending.sequence
        crowded = ring.words[_ring.WAITING] == _ring.SLEEP_AT_ONCE
        for _ in () if crowded else _SPINS:
            if longs[at] == sequence:
                self._harvest(ring, pending)
                return True
        # Waking from sleep takes longer than most launches do.
        start = time.monotonic()
        deadline = math.inf if timeout is None else start + timeout
        makes_way = ring.words[_ring.ENGINE_CORES] != 0
        while longs[at] != sequence and not pending.done:
            now = time.monotonic()
            if now >= deadline:
                return False
            if now - start < self._poll_time and not crowded:
                makes_way = makes_way and ring.make_way()
                _posix.yield_core()
            else:
                ring.sleep(lambda: self.poll(pending), min(deadline - now, NAP_SECONDS))
        return self.poll(pending)

    def unfinished(self) -> list[Pending]:
        self.harvest_all()
        with self._lock:
            return [p for p in (*self.in_ring.values(), *self._by_tag.values()) if p.sequence]

    def synchronize(self) -> None:
        if not self.forked:
            for pending in self.unfinished():
                self.wait(pending)
        self.check()

    def add_hook(self, pending: Pending, hook: Callable[[], None]) -> None:
        with self._lock:
            if not pending.done:
                pending.hooks += (hook,)
                return
        hook()

    def close(self, abort: bool, timeout: float | None) -> None:
        with self._lock:
            self.ended = self.ended or UnavailableError("the client has been closed")
        if abort:
            self._rpc.abort()
        self._rpc.finish()
        self._rpc.join(timeout)

    def disown(self) -> None:
        """In a forked child, where other threads have gone with whatever locks they held."""
        self.forked = True
        self.ended = UnsupportedError(
            "a client belongs to the process that connected, and this is a forked child"
        )
        self.failures = Failures()
        self.sending = threading.RLock()
        self._lock = threading.RLock()
        self.in_ring = {}
        self._rpc.disown()

    def _harvest(self, ring: _ring.Ring, pending: Pending) -> None:
        with self._lock:
            if pending.done:
                return
            outcome = ring.outcome(pending.completion)
            if isinstance(outcome, Report):
                pending.report = outcome
            else:
                pending.error = outcome
                self.failures.note(pending)
            pending.done = True
            del self.in_ring[pending.sequence]
            self._free_completions.append(pending.completion)
        if pending.held or pending.hooks:
            _let_go(pending)

    def _on_response(self, response: Message) -> None:
        error = error_from(response.error) if response.HasField("error") else None
        with self._lock:
            pending = self._by_tag.pop(response.tag, None)
            if pending is not None:
                pending.response = response
                self._complete(pending, error)
            elif error is not None:
                self.ended = self.ended or error
        if pending is not None:
            _let_go(pending)
        elif response.HasField("notice"):
            kind = FAULT_KINDS.names.get(response.notice.kind, "unknown")
            self.notices.append(Notice(kind, response.notice.message))

    def _on_end(self, why: str) -> None:
        self.harvest_all()
        with self._lock:
            self.ended = self.ended or UnavailableError(
                f"the daemon restarted or stopped ({why}), and this session's buffers and "
                "prepared graphs are gone; connect again"
            )
            unfinished = [*self.in_ring.values(), *self._by_tag.values()]
            self.in_ring.clear()
            self._by_tag.clear()
            for pending in unfinished:
                self._complete(pending, self.ended)
        if self.ring is not None:
            self.ring.wake_sleepers()
        for pending in unfinished:
            _let_go(pending)
        # Whoever holds `sending` may be waiting for a stream, or about to make one wait.
        for guard in (contextlib.nullcontext(), self.sending):
            with guard:
                for hook in self.on_end:
                    hook()

    def _complete(self, pending: Pending, error: Error | None) -> None:
        if error is not None:
            pending.error = error
            self.failures.note(pending)
        pending.done = True


def _let_go(pending: Pending) -> None:
    pending.held = None
    if pending.hooks:
        hooks, pending.hooks = pending.hooks, ()
        for hook in hooks:
            hook()
