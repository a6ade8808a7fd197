"""One session with the daemon."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stfd import _geometry, _values
from stfd._builder import Definition
from stfd._connection import Connection
from stfd._dtypes import UINT8, DType, dtype_of, to_storage
from stfd._handles import Buffer, Handle
from stfd._protocol import ACCESSIBILITIES, CACHE_POLICIES, PRIORITIES, SessionRequest, build
from stfd._session import Session
from stfd._tensors import Tensor
from stfd.arrays import Array
from stfd.errors import InvalidArgumentError, UnavailableError
from stfd.fences import Fence, check_points, to_wire
from stfd.futures import Future
from stfd.graph import Graph
from stfd.modules import Module, TritonKernel
from stfd.prepared import Cache, Fetch, LaunchItem, Points, Prepared, launch_all, options_of
from stfd.reports import Device, Notice

_PROTOCOL_VERSION = 1
Shape = int | Iterable[int]


def connect(
    socket: str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    cache: Cache = None,
    priority: str | None = None,
    weight: int = 1,
    transport: str = "auto",
    poll_time: float = 0.002,
    wait_for_daemon: float = 0.0,
) -> Client:
    """Opens a session.

    Args:
        socket: The daemon's. Without it, $STFD_SOCKET, or else /run/stfd/stfd.sock.
        name: In statistics. Without it, the script's name.
        cache: For launches that name no policy: "auto", "always", "never" or "pin", or a function
            that is asked at each launch.
        priority: "low", "normal" or "high".
        weight: Its share of the device's time beside other clients of that priority: 1 to 1,000.
        transport: With "grpc", launches do not go through shared memory.
        poll_time: Seconds for which a wait polls before it sleeps.
        wait_for_daemon: Seconds to keep trying while there is no daemon, or it takes no clients.
    """
    if transport not in ("auto", "grpc"):
        raise InvalidArgumentError(f"the transport is 'auto' or 'grpc', not {transport!r}")
    path = os.fspath(socket or os.environ.get("STFD_SOCKET") or "/run/stfd/stfd.sock")
    script = os.path.basename(sys.argv[0] if sys.argv else "")
    hello = {
        "protocol_version": _PROTOCOL_VERSION,
        "client_name": ascii(script)[1:-1][:256] or "python" if name is None else name,
        "pid": os.getpid(),
        "cache_policy": 0 if callable(cache) else CACHE_POLICIES.number(cache),
        "priority": PRIORITIES.number(priority),
        "weight": weight,
    }
    request, deadline = build(SessionRequest, hello=hello), time.monotonic() + wait_for_daemon
    while True:
        try:
            connection = Connection(os.path.abspath(path), request, poll_time)
            break
        except UnavailableError:
            if not time.monotonic() < deadline:
                raise
            time.sleep(0.05)
    session = Session(connection, wants_ring=transport == "auto")
    session.cache_predicate = cache if callable(cache) else None
    return Client(session)


class Client:
    """From stfd.connect. Its launches, reads and writes take effect in the order of the calls.

    Any thread may use it, but no forked child.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._connection = session.connection
        welcome = self._connection.welcome
        self.id: int = welcome.client  # As in the daemon's statistics.
        self.backend: str = welcome.backend  # "cuda" or "host".
        self.devices = [
            Device(d.uuid, d.name, d.memory_bytes, d.compute_capability) for d in welcome.devices
        ]

    @property
    def uses_ring(self) -> bool:
        return self._session.uses_ring

    @property
    def connected(self) -> bool:
        """False once the session has ended, as when the daemon restarts. Connect again then."""
        return self._connection.ended is None

    def close(self) -> None:
        """Waits for launches and callbacks, and raises an error that nobody has looked at."""
        self._session.close(wait=True)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._session.close(wait=kind is None)

    def __repr__(self) -> str:
        state = "ended" if self._connection.ended else "ring" if self.uses_ring else "gRPC"
        names = ", ".join(device.name for device in self.devices)
        return f"<stfd.Client {self.id}, {self.backend} back end ({names}), {state}>"

    def __reduce__(self) -> Any:
        raise TypeError("a client belongs to one process; call stfd.connect in the other")

    def array(self, values: Any, dtype: Any = None, *, device: Device | str | None = None) -> Array:
        """A copy, in the daemon's memory on its first device or the given one."""
        source, element, shape = _source_of(values, dtype)
        array = self.zeros(shape, element, device=device)
        array.write(source)
        return array

    def zeros(
        self, shape: Shape, dtype: Any = "float64", *, device: Device | str | None = None
    ) -> Array:
        return self._new(shape, dtype, "device", device)

    def host_array(self, values: Any, dtype: Any = None, *, accessibility: str = "both") -> Array:
        """In host memory that is mapped into this process; see Array.mapped.

        `values` are copied; an integer or a tuple is a shape, and gives zeros. Devices address the
        array in place, or with the accessibility "host" work on a copy.
        """
        if accessibility not in ("both", "host"):
            raise InvalidArgumentError(
                f"the accessibility is 'both' or 'host', not {accessibility!r}"
            )
        if isinstance(values, int | tuple):
            return self._new(values, "float64" if dtype is None else dtype, accessibility)
        source, element, shape = _source_of(values, dtype)
        array = self._new(shape, element, accessibility)
        array.write(source)
        return array

    def borrow(self, tensor: Any) -> Array:
        """A GPU tensor of PyTorch, CuPy, JAX, Numba or any DLPack producer, without a copy."""
        found = _values.array_of(tensor)
        if isinstance(found, np.ndarray):
            raise InvalidArgumentError(
                "only memory on a GPU can be borrowed, and this is on the host; bind it as it is, "
                "or copy it with client.array or client.host_array"
            )
        return self._session.borrow(found) if isinstance(found, Tensor) else found

    def borrow_ipc(self, handle: bytes, device: Device | str, size: int, offset: int = 0) -> Array:
        """Bytes of a cudaMalloc allocation, by its IPC handle. Keep it until Array.release."""
        memory = {"handle": handle, "device": _uuid(device)}
        return self._borrow_bytes({"cuda_ipc": memory}, size, offset, "device")

    def borrow_vmm(
        self,
        fd: int,
        device: Device | str,
        allocation_size: int,
        size: int,
        offset: int = 0,
        *,
        key: int = 0,
    ) -> Array:
        """Bytes of a cuMemCreate allocation. Different keys promise different allocations."""
        self._connection.check()
        memory = {
            "ticket": self._connection.descriptors.deposit(fd),
            "allocation_bytes": allocation_size,
            "device": _uuid(device),
            "allocation_key": key,
        }
        return self._borrow_bytes({"vmm": memory}, size, offset, "device")

    def borrow_memfd(
        self, fd: int, size: int, offset: int = 0, *, accessibility: str = "both"
    ) -> Array:
        """Bytes of a memfd that is sealed with F_SEAL_SHRINK."""
        self._connection.check()
        memory = {"ticket": self._connection.descriptors.deposit(fd)}
        return self._borrow_bytes({"memfd": memory}, size, offset, accessibility)

    def named(
        self,
        name: str,
        shape: Shape,
        dtype: Any = "float64",
        *,
        accessibility: str = "device",
        device: Device | str | None = None,
        keep: bool = False,
        wait_for_seal: bool = False,
    ) -> Array:
        """Opens the trust domain's array of that name, or makes it; Array.created says which.

        With `wait_for_seal`, all but its maker wait until it is sealed. With `keep`, it stays when
        no client holds it.
        """
        self._connection.require("sharing")
        if not name:
            raise InvalidArgumentError("a named array needs a name")
        sharing = {"name": name, "keep": keep, "wait_for_seal": wait_for_seal}
        array = self._new(shape, dtype, accessibility, device, **sharing)
        array._buffer.shared = True
        return array

    def open(self, token: str, shape: Shape | None = None, dtype: Any = "uint8") -> Array:
        """By the token from Array.share. The shape must cover the whole buffer."""
        self._connection.require("sharing")
        info = self._connection.call(open_buffer={"key": {"token": token}, "map": True}).buffer
        buffer = Buffer(self._session, info)
        buffer.shared = True
        whole = Array(buffer, UINT8, (buffer.size,)).view(dtype)
        return whole if shape is None else whole.reshape(shape)

    def drop_shared(self, token: str) -> None:
        """Ends its token and name, and its being kept. Clients that hold it still do."""
        self._connection.call(drop_buffer={"key": {"token": token}})

    def drop_named(self, name: str) -> None:
        """As drop_shared."""
        self._connection.call(drop_buffer={"key": {"name": name}})

    def create_fence(self) -> Fence:
        return self._fence(create_fence={})

    def open_fence(self, token: str) -> Fence:
        """Another client's, for waiting."""
        return self._fence(open_fence={"token": token})

    def signal(self, points: Points) -> Future:
        """Raises this client's fences once all its launches so far have ended."""
        return self._synchronize(signals=to_wire(check_points(points)))

    def wait(self, points: Points) -> Future:
        """Ends once the fences have reached their values."""
        return self._synchronize(waits=to_wire(check_points(points)))

    def compile(
        self,
        source: str,
        *,
        defines: Mapping[str, object] | Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
        name_expressions: Sequence[str] = (),
        source_name: str = "",
    ) -> Module:
        """CUDA C++, as for CuPy's RawKernel. `name_expressions` instantiate template kernels."""
        if isinstance(defines, Mapping):
            defines = [f"{name}={value}" for name, value in defines.items()]
        return self._load(
            cuda_source=source,
            defines=_strings(defines),
            headers=[{"name": name, "text": text} for name, text in (headers or {}).items()],
            name_expressions=_strings(name_expressions),
            source_name=source_name,
        )

    def load_ptx(self, ptx: str) -> Module:
        return self._load(ptx=ptx)

    def load_cubin(self, image: bytes) -> Module:
        return self._load(cubin=image)

    def load_fatbin(self, image: bytes) -> Module:
        return self._load(fatbin=image)

    def load_triton(self, compiled: Any) -> TritonKernel:
        """What a Triton function's launch or `warmup` returns, or triton.compile."""
        if not hasattr(compiled, "asm") or not hasattr(getattr(compiled, "src", None), "fn"):
            raise InvalidArgumentError(
                f"{compiled!r} is no compiled Triton function; get one from function.warmup(...)"
            )
        module = self.load_cubin(compiled.asm["cubin"])
        return TritonKernel(module.kernel(compiled.metadata.name), compiled)

    def prepare(self, graph: Graph, bindings: Mapping[Any, Any] | None = None) -> Prepared:
        """Checks and compiles it. `bindings` are for the launches that leave those slots out."""
        self._connection.check()
        return self._session.prepare(_definition_of(graph), bindings or {})

    def submit(
        self,
        graph: Graph,
        bindings: Mapping[Any, Any] | None = None,
        *,
        fetch: Fetch = (),
        cache: Cache = None,
        stream: Any = None,
        waits: Points = (),
        signals: Points = (),
        deadline: float | None = None,
    ) -> Future:
        """Prepares and launches; see Prepared.launch. An equal recent graph is not sent again."""
        definition, caller = _definition_of(graph), sys._getframe(1)
        options = options_of(self._session, definition, caller, cache, waits, signals, deadline)
        prepared, values = self._session.submitted(definition)
        values.update(prepared._resolve(bindings or {}))
        return prepared._launch(values, fetch, options, stream, caller)

    def launch_all(self, launches: Iterable[LaunchItem]) -> list[Future]:
        """Launches them in order: each a Prepared, or a pair of one and its bindings.

        Those without tensors or NumPy arrays go in one message. Each has its own outcome. A name
        that is wrong raises before any is launched; after any other error the earlier ones go on.
        """
        return launch_all(self._session, launches, sys._getframe(1))

    def draw(
        self, graph: Graph, bindings: Mapping[Any, Any] | None = None, *, timed: bool = False
    ) -> str:
        """See Prepared.draw."""
        prepared, values = self._session.submitted(_definition_of(graph))
        values.update(prepared._resolve(bindings or {}))
        return prepared._draw(values, timed, sys._getframe(1))

    def synchronize(self) -> None:
        """Waits for all launches so far."""
        self._connection.synchronize()

    def trim(self) -> None:
        """Gives back what is kept only for speed: lent allocations, staging and recent graphs."""
        self._connection.check()
        self._session.trim()

    def take_notices(self) -> list[Notice]:
        """Those that have arrived since the last call; at most the last 64."""
        notices = []
        with contextlib.suppress(IndexError):
            while True:
                notices.append(self._connection.notices.popleft())
        return notices

    def _new(
        self,
        shape: Shape,
        dtype: Any,
        accessibility: str,
        device: Device | str | None = None,
        **sharing: Any,
    ) -> Array:
        extents, element = _geometry.shape_of(shape), dtype_of(dtype)
        size = math.prod(extents) * element.storage.itemsize
        buffer = self._session.allocate(size, accessibility, _uuid(device), **sharing)
        return Array(buffer, element, extents)

    def _borrow_bytes(
        self, memory: dict[str, Any], size: int, offset: int, accessibility: str
    ) -> Array:
        where = {"size_bytes": size, "offset_bytes": offset}
        request = {**memory, **where, "accessibility": ACCESSIBILITIES.number(accessibility)}
        info = self._connection.call(borrow_buffer=request).buffer
        return Array(Buffer(self._session, info, borrowed=True), UINT8, (size,))

    def _fence(self, **request: Any) -> Fence:
        self._connection.require("fences")
        info = self._connection.call(**request).fence
        return Fence(Handle(self._session, info.id), info.token)

    def _synchronize(self, **points: Any) -> Future:
        self._connection.check()
        return Future(self._session, self._connection.command(None, synchronize={}, **points))

    def _load(self, **request: Any) -> Module:
        info = self._session.call_making_room(load_module=request).module
        return Module(Handle(self._session, info.id), info)


def _definition_of(graph: Graph) -> Definition:
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(f"a stfd.Graph is needed here, not a {type(graph).__name__}")
    return graph._builder.definition()


def _source_of(values: Any, dtype: Any) -> tuple[_values.AnyArray, DType, tuple[int, ...]]:
    source = _values.array_of(values)
    own_type, shape = _values.type_and_shape(source)
    if dtype is None and str(getattr(values, "dtype", "")) == "torch.bfloat16":
        dtype = "bfloat16"  # On the host it has been read as float32.
    element = own_type if dtype is None else dtype_of(dtype)
    if isinstance(source, np.ndarray) and not element.is_float:
        source = to_storage(source, element)  # Refused before anything is allocated.
    return source, element, shape


def _uuid(device: Device | str | None) -> str | None:
    return device.uuid if isinstance(device, Device) else device


def _strings(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
