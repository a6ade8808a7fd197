"""PyTorch, CuPy, JAX and Numba on a GPU."""

import gc
import os
import signal
import weakref

import numpy as np
import pytest
from conftest import require_gpu
from daemons import Daemon, eventually
from graphs import Gate, doubled, increment, overdue, too_long
from numpy.testing import assert_array_equal

import stfd

SLOW_CYCLES = 2_000_000  # About a millisecond.


@pytest.fixture
def torch():
    require_gpu()
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    require_gpu()
    return pytest.importorskip("cupy")


def test_small_tensors_of_one_block_keep_their_neighbours_and_share_a_mapping(
    torch, gpu, gpu_daemon
):
    tensors = [torch.full((8,), float(index), device="cuda") for index in range(5)]
    gpu.submit(increment(tensors[1]))
    requests = gpu._connection._next_tag
    gpu.submit(increment(gpu.borrow(tensors[3][3:])))
    assert gpu._connection._next_tag == requests
    assert [t.tolist() for t in tensors] == [[0] * 8, [2] * 8, [2] * 8, [3] * 3 + [4] * 5, [4] * 8]
    eventually(lambda: gpu_daemon.engine()["borrowed_mappings"] == 1)
    first, second = gpu.borrow(tensors[0]), gpu.borrow(tensors[1])
    first.release()
    assert_array_equal(second, [2] * 8)
    second.release()
    gpu.trim()
    assert gpu_daemon.engine()["borrowed_mappings"] == 0


def test_a_range_past_the_allocation_is_refused(cupy, gpu):
    x = cupy.zeros(8)
    with pytest.raises(stfd.InvalidArgumentError, match="past the end"):
        gpu.borrow(cupy.lib.stride_tricks.as_strided(x, (2,), (1 << 34,)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int8", "int64"])
def test_strides_and_types_are_honoured(torch, gpu, dtype):
    x = torch.arange(24, device="cuda").reshape(4, 6).to(getattr(torch, dtype))
    expected = x.clone()
    for view in (lambda t: t.T[1:], lambda t: t[::2], lambda t: t[1, 2], lambda t: t[:0]):
        gpu.submit(increment(view(x)))
        view(expected).add_(1)
    gpu.submit(increment(torch.empty((1, 0, 2), device="cuda"))).wait()
    assert torch.equal(x, expected)
    assert_array_equal(gpu.array(x.T), expected.T.float().cpu())
    with pytest.raises(stfd.InvalidArgumentError, match="overlap"):
        gpu.submit(increment(x[0, 0].expand(4))).wait()


def test_tensors_on_the_host_are_copied_in_and_gradients_are_not_bypassed(torch, gpu):
    step, x = gpu.prepare(doubled()), torch.arange(4.0)
    assert_array_equal(step.launch({"x": x[::2].bfloat16()}, fetch="y").wait().outputs[0], [0, 4])
    weight = x.cuda().requires_grad_()
    assert_array_equal(step.launch({"x": weight}, fetch="y").wait().outputs[0], [0, 2, 4, 6])
    with pytest.raises(stfd.PermissionDeniedError, match="detach"):
        gpu.submit(increment(weight))


def test_new_memory_at_an_old_address_is_borrowed_anew(torch, gpu, gpu_daemon):
    addresses = set()
    for value in range(4):
        x = torch.full((8 << 20,), value, device="cuda")
        addresses.add(x.data_ptr())
        gpu.submit(increment(x)).wait()
        assert x.min() == x.max() == value + 1
        del x
        torch.cuda.empty_cache()
    assert len(addresses) < 4
    eventually(lambda: gpu_daemon.engine()["borrowed_mappings"] == 0)


def test_a_dropped_tensor_lasts_until_its_launch_has_ended(torch, gpu, gpu_daemon):
    step, y = gpu.prepare(doubled()), gpu.zeros(1024, "float32")
    before = torch.cuda.memory_allocated()
    with Gate(gpu_daemon, gpu) as gate:
        x = torch.ones(1024, device="cuda")
        torch.cuda.synchronize()
        step.launch({"x": x, "y": y}, waits=gate.point, stream=False)
        del x
        torch.zeros(1024, device="cuda").sum().item()
        assert torch.cuda.memory_allocated() == before + 4096
    eventually(lambda: torch.cuda.memory_allocated() == before)
    assert_array_equal(y, [2] * 1024)


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_launches_are_ordered_with_the_current_stream_both_ways(torch, gpu_daemon, transport):
    x, y = torch.zeros(2, 1 << 20, device="cuda")
    sums = []
    torch.cuda.synchronize()
    with stfd.connect(gpu_daemon.socket, transport=transport) as c:
        step = c.prepare(doubled(), {"y": y})
        with torch.cuda.stream(torch.cuda.Stream()):
            for value in range(100):
                torch.cuda._sleep(SLOW_CYCLES)
                step.launch({"x": x.fill_(value)})
                sums.append(y.double().mean())
        torch.cuda.synchronize()
    assert [mean.item() for mean in sums] == list(range(0, 200, 2))


def test_two_frameworks_streams_are_both_ordered(torch, cupy, gpu):
    x, y, step = torch.zeros(4, device="cuda"), cupy.zeros(4, "float32"), gpu.prepare(doubled())
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for value in range(20):
            torch.cuda._sleep(SLOW_CYCLES)
            step.launch({"y": y[::-1], "x": x.fill_(value)})
            assert y.get().tolist() == [2 * value] * 4


def test_a_stream_goes_on_after_a_failure_and_its_memory_can_be_used_again(torch, gpu):
    x = torch.zeros(4, device="cuda")
    failed = gpu.submit(overdue(x), too_long(gpu), deadline=0.02)
    torch.cuda.synchronize()
    assert isinstance(failed.exception(), stfd.DeadlineExceededError)
    gpu.submit(increment(x.fill_(1))).wait()
    assert x.tolist() == [2] * 4


def test_the_daemons_death_releases_the_stream(torch):
    with Daemon("cuda") as daemon:
        c = stfd.connect(daemon.socket)
        gate = Gate(daemon, c)
        held = c.submit(increment(torch.zeros(4, device="cuda")), waits=gate.point)
        assert not torch.cuda.current_stream().query()
        daemon.process.kill()
        eventually(torch.cuda.current_stream().query)
        assert isinstance(held.exception(), stfd.UnavailableError | stfd.FenceBrokenError)


def test_a_capture_is_refused(torch, gpu):
    x = torch.zeros(4, device="cuda")
    step = gpu.prepare(increment(x))
    step.launch().wait()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.add_(1)
        with pytest.raises(stfd.UnsupportedError, match="captured"):
            step.launch()


@pytest.mark.parametrize("count", [8, 1 << 20])
def test_owned_arrays_are_mapped_and_then_ordered_with_the_stream(torch, gpu, count):
    x = gpu.array(np.ones((2, count)), "bfloat16")
    t = torch.from_dlpack(x[:, 1:].T)
    assert (t.dtype, t.shape, t.is_cuda) == (torch.bfloat16, (count - 1, 2), True)
    torch.cuda._sleep(SLOW_CYCLES)
    t.mul_(3)
    gpu.submit(increment(x))
    gpu.submit(increment(t[0]))
    assert t[:2].tolist() == [[5, 5], [4, 4]]
    assert_array_equal(x[0, :3], [2, 5, 4])
    buffer = weakref.ref(x._buffer)
    gpu.synchronize()
    del x
    assert t.max() == 5
    del t
    gc.collect()
    assert buffer() is None
    eventually(lambda: not gpu._session.exports._mappings)


def test_shared_weights_and_host_arrays_are_mapped(torch, cupy, gpu):
    weights = gpu.named("mapped weights", 4, "float32")
    weights.write([1, 2, 3, 4])
    weights.seal()
    assert torch.from_dlpack(weights).sum().item() == 10
    assert cupy.from_dlpack(gpu.array([5, 6])).tolist() == [5, 6]
    assert torch.from_dlpack(gpu.zeros((0, 2))).shape == (0, 2)
    host = gpu.host_array([1.0], "bfloat16")
    torch.from_dlpack(host).add_(1)
    assert host.item() == 2


def test_jax_is_read_only(gpu):
    x = pytest.importorskip("jax.numpy").arange(4.0) + 1
    assert_array_equal(gpu.submit(doubled(), {"x": x}, fetch="y").wait().outputs[0], [2, 4, 6, 8])
    for write in (lambda: gpu.submit(increment(x)), lambda: gpu.borrow(x).write(0)):
        with pytest.raises(stfd.PermissionDeniedError, match="JAX"):
            write()


def test_numba(gpu):
    cuda = pytest.importorskip("numba.cuda")
    x = cuda.to_device(np.arange(6.0), stream=cuda.stream())
    gpu.submit(increment(x[::2]))
    assert_array_equal(x.copy_to_host(), [1, 1, 3, 3, 5, 5])


@pytest.mark.parametrize(
    ("allocator", "name"), [("malloc_managed", "managed"), ("malloc_async", "cudaMallocAsync")]
)
def test_memory_that_cannot_be_shared_names_the_remedy(cupy, gpu, allocator, name):
    with cupy.cuda.using_allocator(getattr(cupy.cuda, allocator)):
        x = cupy.arange(6.0)[::2]
    with pytest.raises(stfd.UnsupportedError, match=rf"{name}.*client\.array"):
        gpu.borrow(x)
    assert_array_equal(gpu.array(x), [0, 2, 4])


EXPANDABLE = """
    import os, sys, torch, stfd
    c = stfd.connect()
    small, large = torch.zeros(4, device="cuda"), torch.zeros(16 << 20, device="cuda")
    g = stfd.Graph()
    for part in (small, large, large[-8:], large[1 << 20 : 7 << 20]):
        g.map("x = 2 * x + 1;", x=stfd.rw(part))
    step = c.prepare(g)
    for _ in range(2):
        edges = step.launch().wait().edges
        print(edges, *(int(x) for x in (small[0], large[0], large[6 << 20], large[-1])), flush=True)
        sys.stdin.readline()
    del g, step, part, large
    torch.cuda.empty_cache()
    large = torch.full((16 << 20,), 5.0, device="cuda")
    print(c.borrow(large)[:: 4 << 20].numpy().tolist())
"""


def test_expandable_segments_of_another_user_span_chunks_and_survive_an_engine(torch):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    variables = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True", "HOME": "/tmp"}
    with (
        Daemon("cuda", "--socket-mode", "666") as daemon,
        daemon.start_python(EXPANDABLE, variables, user=12345, group=12345) as child,
    ):
        assert child.stdout.readline() == "2 1 1 3 3\n"
        engine = daemon.engine()["pid"]
        os.kill(engine, signal.SIGKILL)
        eventually(lambda: daemon.engine()["pid"] not in (engine, 0, None))
        assert child.communicate("\n\n", timeout=60)[0] == "2 3 3 15 15\n[5.0, 5.0, 5.0, 5.0]\n"
