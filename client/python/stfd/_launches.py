"""Sends one launch, by ring if it fits there and else over gRPC."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from stfd import _ring
from stfd._bindings import Traffic
from stfd._failures import Pending
from stfd._handles import chunks
from stfd._protocol import Message, SessionRequest, build
from stfd._streams import Stream
from stfd._values import Scalar
from stfd.arrays import Array
from stfd.errors import LimitExceededError
from stfd.fences import FencePoint, to_wire

if TYPE_CHECKING:
    from stfd._session import Session

_SLOT = struct.Struct("<I").pack
_BINDING = struct.Struct("<IBBH").pack
_REAL = struct.Struct("<IB3xd").pack
_INTEGER = struct.Struct("<IB3xq").pack
_UNSIGNED = struct.Struct("<IB3xQ").pack
_FENCE = struct.Struct("<4xB3xQQ").pack
_MAX_FILE_BYTES = 256
_MAX_INLINE_TRANSFERS = 256

Bindings = Mapping[int, Array | Scalar]


class Options(NamedTuple):
    policy: int = 0
    waits: Sequence[FencePoint] = ()
    signals: Sequence[FencePoint] = ()
    deadline_ns: int = 0
    drawing: int = 0


PLAIN = Options()


class Launch(NamedTuple):
    pending: Pending
    prepared: int
    bindings: Bindings
    options: Options
    streams: list[Stream]
    file: str
    line: int


@functools.lru_cache(maxsize=1024)
def _file_name(path: str) -> bytes:
    """Its end, which says the most."""
    return path.encode(errors="replace")[-_MAX_FILE_BYTES:].decode(errors="ignore").encode()


@functools.lru_cache(maxsize=1024)
def plain_record(prepared: int, file: str, line: int) -> _ring.Record:
    """Of a launch that binds nothing and has no options."""
    return _ring.launch_record(prepared, 0, None, _file_name(file), line, [])


def record_without_options(
    prepared: int, bindings: Bindings, file: str, line: int
) -> _ring.Record | None:
    """None if it does not fit the ring."""
    parts = _binding_records(bindings)
    record = _ring.launch_record(prepared, 0, None, _file_name(file), line, parts or [])
    return None if parts is None or record[0] > _ring.MAX_RECORD_BYTES else record


def _binding_records(bindings: Bindings) -> list[bytes] | None:
    parts = []
    for slot, value in bindings.items():
        if isinstance(value, Array):
            parts.append(_SLOT(slot) + (value._record or value._encode()))
        elif isinstance(value, float):
            parts.append(_REAL(slot, _ring.REAL, value))
        elif isinstance(value, bytes):
            if len(value) >= 2**16:
                return None
            parts.append(_BINDING(slot, _ring.RAW, 0, len(value)) + _ring.padded(value))
        elif value < 2**63:
            parts.append(_INTEGER(slot, _ring.INTEGER, value))
        else:
            parts.append(_UNSIGNED(slot, _ring.UNSIGNED, value))
    return parts


def send_by_ring(session: Session, launch: Launch) -> bool:
    """False if it does not fit."""
    pending, prepared, bindings, options, streams, path, line = launch
    parts = _binding_records(bindings)
    if parts is None:
        return False
    if options is not PLAIN:
        parts += [_FENCE(_ring.WAIT, point.fence.id, point.value) for point in options.waits]
        parts += [_FENCE(_ring.SIGNAL, point.fence.id, point.value) for point in options.signals]
        if options.deadline_ns:
            parts.append(_UNSIGNED(0, _ring.DEADLINE, options.deadline_ns))
    connection, file = session.connection, _file_name(path)
    record = _ring.launch_record(prepared, options.policy, None, file, line, parts)
    ring = connection.ring
    if ring is None or record[0] > _ring.MAX_RECORD_BYTES:
        return False
    with connection.sending:
        if not streams:
            connection.publish(ring, pending, record)
            return True

        def publish(pair: int, value: int) -> None:
            ordered = _ring.launch_record(
                prepared, options.policy, (pair, value), file, line, parts
            )
            connection.publish(ring, pending, ordered)

        connection.wait_for_ring_room(ring, record[0])
        session.stream_order(streams[0]).around(streams, pending, publish)
    return True


def send_by_grpc(
    session: Session, given: Launch, traffic: Traffic | None
) -> Callable[[], list[bytes]]:
    """Returns what gives the bytes of the traffic's outputs, once the launch has succeeded."""
    pending, prepared, bindings, options, streams, file, line = given
    connection = session.connection
    inputs = traffic.inputs if traffic else []
    outputs = [(a._buffer, *a._byte_range()) for a in traffic.outputs] if traffic else []
    limit = connection.welcome.limits.chunk_bytes
    inline = (
        len(inputs) + len(outputs) <= _MAX_INLINE_TRANSFERS
        and max(sum(len(data) for _, data in inputs), sum(size for *_, size in outputs)) <= limit
    )
    launch: dict[str, Any] = {
        "prepared": prepared,
        "bindings": bindings_to_wire(bindings),
        "cache_policy": options.policy,
        "call_site": {"file": _file_name(file).decode(), "line": line},
        "drawing": options.drawing,
        "deadline_ns": options.deadline_ns,
    }
    if inline:
        launch["inputs"] = [array._buffer.writing(0, data)["write"] for array, data in inputs]
        launch["outputs"] = [buffer.reading(at, size)["read"] for buffer, at, size in outputs]
    else:
        # Its stream would go on before the reads.
        if streams and traffic and any(array._stream_source() for array in traffic.outputs):
            raise LimitExceededError(
                f"a launch can fetch a tensor only if it carries at most {limit} bytes each way"
            )
        for array, data in inputs:
            array._buffer.write(0, data)
    command = {
        "launch": launch,
        "waits": to_wire(options.waits),
        "signals": to_wire(options.signals),
    }
    request = build(SessionRequest, command=command)
    connection.check_size(request)

    def post(pair: int = 0, value: int = 0) -> None:
        if streams:
            request.command.launch.stream.pair = pair
            request.command.launch.stream.value = value
        connection.post(request, pending)

    with connection.sending:
        if streams:
            connection.wait_for_place()
            session.stream_order(streams[0]).around(streams, pending, post)
        else:
            post()
        if inline:
            return lambda: list(pending.response.done.data)
        reads = [
            [
                connection.command(_quiet(), **buffer.reading(start + at, n))
                for at, n in chunks(size)
            ]
            for buffer, start, size in outputs
        ]
    return lambda: [b"".join(connection.answer(p).done.data[0] for p in parts) for parts in reads]


def _quiet() -> Pending:
    pending = Pending()
    pending.observed = True
    return pending


def bindings_to_wire(bindings: Bindings) -> list[Message]:
    return [{"index": slot, **_value_to_wire(value)} for slot, value in bindings.items()]


def _value_to_wire(value: Array | Scalar) -> dict[str, Any]:
    if isinstance(value, Array):
        return {"view": value._to_wire()}
    if isinstance(value, int):
        return {"scalar": {"integer" if value < 2**63 else "unsigned_integer": value}}
    return {"scalar": {"raw" if isinstance(value, bytes) else "real": value}}
