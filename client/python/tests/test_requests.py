"""Requests that the package itself never sends, and that the daemon must refuse."""

import pytest
from conftest import require_gpu
from daemons import Daemon

import stfd


def join(client, ids):
    request = {"size_bytes": 8, "accessibility": 2, "joined": {"buffers": ids}}
    return client._connection.call(borrow_buffer=request)


def test_only_ranges_of_a_gpu_are_joined(c):
    x, empty = c.zeros(8), c.zeros(0)
    for ids, kind, cause in [
        ([], stfd.InvalidArgumentError, "names no buffers"),
        ([x._buffer.id], stfd.InvalidArgumentError, "a place in a range"),
        ([empty._buffer.id], stfd.InvalidArgumentError, "a place in a range"),
        ([x._buffer.id + 1000], stfd.NotFoundError, "buffer"),
        ([x._buffer.id] * 4097, stfd.LimitExceededError, "4096"),
    ]:
        with pytest.raises(kind, match=cause):
            join(c, ids)
    assert x.numpy().tolist() == [0] * 8


def test_only_owned_memory_of_a_gpu_is_mapped_on_request(c, backend):
    on_host, on_device = c.host_array(8), c.zeros(8)
    with pytest.raises(stfd.InvalidArgumentError, match="owns on a device"):
        c._connection.call(map_buffer={"buffer": on_host._buffer.id})
    with pytest.raises(stfd.NotFoundError):
        c._connection.call(map_buffer={"buffer": on_device._buffer.id + 1000})
    if backend == "host":
        with pytest.raises(stfd.UnsupportedError, match="memory of a GPU"):
            c._connection.call(map_buffer={"buffer": on_device._buffer.id})


OUT_OF_ORDER = """
import stfd, torch

c = stfd.connect()
tensor = torch.ones(16 << 20, device="cuda")
x = c.borrow(tensor)
parts = sorted((key, b.id) for key, b in c._session.imports._buffers.items() if len(key) == 1)
a, b, third = (id for _, id in parts[:3])
for ids in ([b, a], [a, a], [a, third], [x._buffer.id]):
    request = {"size_bytes": 8, "accessibility": 2, "joined": {"buffers": ids}}
    try:
        c._connection.call(borrow_buffer=request)
    except stfd.InvalidArgumentError as error:
        print("order" if "follow each other" in str(error) else "other")
print(x[-1:].numpy())
"""


def test_allocations_are_joined_only_in_their_order():
    require_gpu()
    pytest.importorskip("torch")
    with Daemon("cuda") as daemon:
        variables = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
        assert daemon.run_python(OUT_OF_ORDER, variables) == "order\norder\norder\nother\n[1.]\n"
