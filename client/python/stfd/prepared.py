"""Graphs that the daemon has checked and compiled."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stfd import _bindings, _launches, _ring
from stfd._bindings import Key, Traffic
from stfd._builder import Definition
from stfd._failures import Pending
from stfd._handles import Handle
from stfd._launches import PLAIN, Launch, Options, plain_record
from stfd._protocol import CACHE_POLICIES, DRAWINGS
from stfd._streams import Stream, stream_of
from stfd._values import Value
from stfd.arrays import Array
from stfd.errors import InvalidArgumentError
from stfd.fences import FencePoint, check_points
from stfd.futures import Future

if TYPE_CHECKING:
    from stfd._session import Session


class LaunchInfo(NamedTuple):
    """What a cache predicate is told."""

    graph: str
    tasks: int
    file: str
    line: int


# "auto", "always", "never" or "pin"; or a function that gives one of those, or a yes or no.
Cache = str | Callable[[LaunchInfo], bool | str] | None
Fetch = Key | Array | Sequence[Key | Array]
Points = FencePoint | Sequence[FencePoint]

_NOTHING = ()


class Prepared:
    """From Client.prepare. Later changes to the Graph do not affect it."""

    def __init__(self, handle: Handle, graph: Definition, defaults: dict[int, Value]) -> None:
        self._handle = handle
        self._session = handle.session
        self._graph = graph
        self._defaults = defaults
        self._numpy_defaults = {s: x for s, x in defaults.items() if isinstance(x, np.ndarray)}
        self._default_arrays = {s: x for s, x in defaults.items() if isinstance(x, Array)}
        self._ordered_defaults: dict[int, Array] = {}
        self._exports_seen = -1
        self._is_plain = (
            self._session.uses_ring
            and graph.loops <= _ring.LOOP_RECORDS
            and not (self._numpy_defaults or graph.multiples)
        )

    def launch(
        self,
        bindings: Mapping[Any, Any] | None = None,
        *,
        fetch: Fetch = _NOTHING,
        cache: Cache = None,
        stream: Any = None,
        waits: Points = (),
        signals: Points = (),
        deadline: float | None = None,
    ) -> Future:
        """Starts the graph, and does not wait for it.

        Args:
            bindings: Numbers, Arrays, tensors or NumPy arrays, by the names of slots. A slot that
                is left out has its value from `prepare`, never from an earlier launch.
            fetch: Slots and Arrays whose values come back in Report.outputs.
            cache: The policy for this launch.
            stream: A CUDA stream to be ordered with, in place of the tensors' current ones.
                False for none.
            waits: It starts only once these fences have reached their values.
            signals: This client's fences, raised once it and all launches before it have ended.
            deadline: Seconds that it may run, not counting the time that it is queued.
        """
        session, caller = self._session, sys._getframe(1)
        options = PLAIN
        if cache is not None or deadline is not None or waits or signals or session.cache_predicate:
            options = options_of(session, self._graph, caller, cache, waits, signals, deadline)
        elif bindings is stream is None and fetch is _NOTHING and self._is_plain:
            # The launch of a server's inner loop, with all of its record known from the last one.
            connection = session.connection
            if not session.shares_gpu_memory and (ring := connection.ring):
                connection.check()
                pending = Pending()
                record = plain_record(self._handle.id, caller.f_code.co_filename, caller.f_lineno)
                with connection.sending:
                    connection.publish(ring, pending, record)
                return Future(session, pending)
        values = {} if bindings is None else self._resolve(bindings)
        return self._launch(values, fetch, options, stream, caller)

    def draw(self, bindings: Mapping[Any, Any] | None = None, *, timed: bool = False) -> str:
        """The inferred graph in Graphviz's DOT language. With `timed` it runs, node by node."""
        return self._draw(self._resolve(bindings or {}), timed, sys._getframe(1))

    def release(self) -> None:
        """Launches that have been made still run."""
        self._handle.release()

    def __enter__(self) -> Prepared:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.release()

    def __repr__(self) -> str:
        names = ", ".join(self._graph.slot_by_name) or "none"
        return f"<stfd.Prepared {self._graph.name!r}, {self._graph.tasks} tasks, slots {names}>"

    def _resolve(self, bindings: Mapping[Any, Any]) -> dict[int, Value]:
        session, graph = self._session, self._graph
        values: dict[int, Value] = {}
        for key, given in _bindings.items_of(bindings):
            slot = graph.slot_by_name.get(key)
            if slot is None:
                slot = _bindings.slot_of(graph, key)
            if type(given) is Array:
                _bindings.check_array(session, graph, slot, given)
            elif type(given) is not float or graph.slots[slot].kind == "data":
                values[slot] = _bindings.resolve(session, graph, slot, given)
                continue
            values[slot] = given
        return values

    def _record_for(self, values: dict[int, Value], caller: FrameType) -> _ring.Record | None:
        """None unless the record is all that the launch needs."""
        if (
            not self._is_plain
            or self._session.shares_gpu_memory
            or np.ndarray in map(type, values.values())
        ):
            return None
        bindings: Any = values
        file, line = caller.f_code.co_filename, caller.f_lineno
        return _launches.record_without_options(self._handle.id, bindings, file, line)

    def _draw(self, values: dict[int, Value], timed: bool, caller: FrameType) -> str:
        options = Options(drawing=DRAWINGS.number("timed" if timed else "only"))
        future = self._launch(values, (), options, None if timed else False, caller)
        future.wait()
        return str(future._pending.response.done.dot)

    def _launch(
        self,
        values: dict[int, Value],
        fetch: Fetch,
        options: Options,
        stream: Any,
        caller: FrameType,
    ) -> Future:
        session, graph = self._session, self._graph
        session.connection.check()
        if self._numpy_defaults:
            values = {**self._numpy_defaults, **values}
        if graph.multiples:
            _bindings.check_multiples(graph, {**self._defaults, **values})
        traffic = None
        bindings: Any = values
        fetches = not isinstance(fetch, tuple | list) or bool(fetch)
        if fetches or (values and np.ndarray in map(type, values.values())):
            traffic = Traffic(session, graph)
            listed = fetch if isinstance(fetch, tuple | list) else [fetch]
            bindings = traffic.stage(values, self._defaults, listed)

        pending = Pending()
        streams: list[Stream] = []
        if session.shares_gpu_memory or traffic:
            # Tensors and staging blocks last until the launch has ended.
            pending.held = (values, self._default_arrays, traffic)
            pending.staged = traffic.buffer_ids() if traffic else ()
            session.let_go_of_ended(pending)
            if stream is None and session.shares_gpu_memory:
                streams = self._streams_of(values, traffic)
        if stream is not None and stream is not False:
            streams = [stream_of(stream)]

        file, line = caller.f_code.co_filename, caller.f_lineno
        launch = Launch(pending, self._handle.id, bindings, options, streams, file, line)
        fits_ring = session.uses_ring and graph.loops <= _ring.LOOP_RECORDS and not options.drawing
        read: Callable[[], list[bytes]] = list
        if (
            not fits_ring
            or (traffic and traffic.outputs)
            or not _launches.send_by_ring(session, launch)
        ):
            read = _launches.send_by_grpc(session, launch, traffic)
        return Future(session, pending, traffic.collector(read) if traffic else None)

    def _streams_of(self, values: dict[int, Value], traffic: Traffic | None) -> list[Stream]:
        if self._exports_seen != self._session.exports.count:
            self._exports_seen = self._session.exports.count
            self._ordered_defaults = {
                slot: array
                for slot, array in self._default_arrays.items()
                if array._tensor or array._buffer.export
            }
        arrays = [
            *{**self._ordered_defaults, **values}.values(),
            *(traffic.outputs if traffic else ()),
        ]
        # Asking a framework for its stream takes microseconds, so each is asked once.
        sources = {array._stream_source() for array in arrays if isinstance(array, Array)}
        return list({s: None for source in sources if source for s in source[0](source[1])})


def launch_all(session: Session, launches: Iterable[LaunchItem], caller: FrameType) -> list[Future]:
    """See Client.launch_all."""
    connection = session.connection
    connection.check()
    checked = []
    for item in launches:
        prepared, bindings = item if isinstance(item, tuple) and len(item) == 2 else (item, None)
        if not isinstance(prepared, Prepared) or prepared._session is not session:
            raise InvalidArgumentError(
                "each launch is a Prepared of this client, alone or paired with its bindings"
            )
        options = options_of(session, prepared._graph, caller, None, (), (), None)
        checked.append((prepared, prepared._resolve(bindings or {}), options))

    futures: list[Future] = []
    records: list[tuple[Pending, _ring.Record]] = []

    def flush() -> None:
        if records and connection.ring:
            with connection.sending:
                connection.publish_all(connection.ring, records)
            records.clear()

    for prepared, values, options in checked:
        if options is PLAIN and (record := prepared._record_for(values, caller)):
            futures.append(Future(session, pending := Pending()))
            records.append((pending, record))
        else:
            flush()
            futures.append(prepared._launch(values, (), options, None, caller))
    flush()
    return futures


LaunchItem = Prepared | tuple[Prepared, Mapping[Any, Any] | None]


def options_of(
    session: Session,
    graph: Definition,
    caller: FrameType,
    cache: Cache,
    waits: Points,
    signals: Points,
    deadline: float | None,
) -> Options:
    predicate = cache if callable(cache) else session.cache_predicate
    policy = None if callable(cache) else cache
    if predicate is not None:
        info = LaunchInfo(graph.name, graph.tasks, caller.f_code.co_filename, caller.f_lineno)
        answer = predicate(info)
        policy = (policy or answer) if isinstance(answer, str) else policy if answer else "never"
    deadline_ns = 0
    if deadline is not None:
        if not isinstance(deadline, int | float | np.number) or not float(deadline) > 0:
            raise InvalidArgumentError(
                f"a deadline is a positive number of seconds, not {deadline!r}"
            )
        session.connection.require("neighbours")
        deadline_ns = math.ceil(min(float(deadline) * 1e9, 2**63))
    options = Options(
        CACHE_POLICIES.number(policy), check_points(waits), check_points(signals), deadline_ns
    )
    return options if any(options) else PLAIN
