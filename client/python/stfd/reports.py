"""What the daemon tells a client."""

import enum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from stfd._protocol import CACHE_REASONS, Message


class Outcome(str, enum.Enum):
    """What the cache did for a launch. Each equals its name in lower case."""

    HIT = "hit"
    UPDATED = "updated"
    INSTANTIATED = "instantiated"
    BYPASSED = "bypassed"

    __str__ = str.__str__
    __repr__ = str.__repr__


_OUTCOMES = dict(enumerate(Outcome, start=1))


class Device(NamedTuple):
    uuid: str
    name: str
    memory_bytes: int
    compute_capability: int  # Such as 90; 0 on the host back end.


class Notice(NamedTuple):
    """The engine of this client's trust domain has died, and another takes over."""

    kind: str  # "crash", "deadline", "killed" or "unknown".
    message: str


class LoopReport(NamedTuple):
    task: int
    rounds: int
    reached_bound: bool
    driven_by_engine: bool


class Report:
    """What happened to one launch. See LaunchReport in stfd/v1/cache.proto. Times are seconds."""

    __slots__ = ("_fields", "loops", "outputs")

    def __init__(self, fields: tuple[int, ...], loops: tuple[LoopReport, ...] = ()) -> None:
        self._fields = fields  # As they lie in the ring; most are never looked at.
        self.loops = loops
        self.outputs: tuple[NDArray[Any], ...] = ()  # One for each entry of `fetch`.

    @property
    def cache(self) -> Outcome | None:
        """None if there was no graph, as in waiting for a fence."""
        return _OUTCOMES.get(self._fields[1])

    @property
    def reason(self) -> str | None:
        """Why it was instantiated or bypassed, such as "first_seen"."""
        return CACHE_REASONS.names.get(self._fields[2])

    @property
    def nodes(self) -> int:
        return self._fields[3]

    @property
    def edges(self) -> int:
        return self._fields[4]

    @property
    def nodes_patched(self) -> int:
        return self._fields[5]

    @property
    def queued(self) -> float:
        return self._fields[6] / 1e9

    @property
    def building(self) -> float:
        return self._fields[7] / 1e9

    @property
    def running(self) -> float:
        return self._fields[8] / 1e9

    @property
    def transfers(self) -> int:
        return self._fields[9]

    @property
    def transferred_bytes(self) -> int:
        return self._fields[11]

    @property
    def arena_bytes(self) -> int:
        return self._fields[12]

    @property
    def device_mask(self) -> int:
        return self._fields[13]

    @property
    def fused_tasks(self) -> int:
        """Tasks that shared a kernel with others."""
        return self._fields[14]

    @property
    def pruned_tasks(self) -> int:
        """Tasks that did not run, because nothing reads their results."""
        return self._fields[15]

    def __repr__(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        fused = f"{self.fused_tasks} tasks fused, " if self.fused_tasks else ""
        return (
            f"<stfd.Report {self.cache}{reason}, {self.nodes} nodes, {self.edges} edges, "
            f"{fused}ran {self.running * 1e6:.1f} µs>"
        )


def report_of(sent: Message) -> Report:
    fields = (
        *(0, sent.outcome, sent.reason, sent.nodes, sent.edges, sent.nodes_patched),
        *(sent.queued_ns, sent.building_ns, sent.running_ns, sent.transfers, len(sent.loops)),
        *(sent.transferred_bytes, sent.arena_bytes, sent.device_mask),
        *(sent.fused_tasks, sent.pruned_tasks),
    )
    loops = (LoopReport(x.task, x.rounds, x.reached_bound, x.driven_by_engine) for x in sent.loops)
    return Report(fields, tuple(loops))
