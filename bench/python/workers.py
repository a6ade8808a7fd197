"""The processes of the `python` section. Each prints its answers as lines of JSON.

Imports are inside the functions, because some of them are timed.
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

WIDTHS = (512, 1024, 1024, 256)
BATCH = 8
SERVING_SECONDS = 2.0

Serve = Callable[[Any], Any]


def say(answer: Any) -> None:
    print(json.dumps(answer), flush=True)


def layers() -> list[tuple[Any, Any]]:
    """Weights by output, as torch.nn.Linear has them, and biases."""
    import numpy as np

    dice = np.random.default_rng(0)
    return [
        (
            (dice.standard_normal((outputs, inputs), np.float32) / inputs**0.5).astype(np.float16),
            dice.standard_normal(outputs, np.float32).astype(np.float16),
        )
        for inputs, outputs in itertools.pairwise(WIDTHS)
    ]


def requests() -> Any:
    import numpy as np

    return np.random.default_rng(1).normal(size=(2, BATCH, WIDTHS[0])).astype(np.float16)


def expected(request: Any) -> Any:
    import numpy as np

    x = request.astype(np.float32)
    for at, (weights, bias) in enumerate(layers()):
        x = x @ weights.T.astype(np.float32) + bias
        x = np.maximum(x, 0) if at < len(WIDTHS) - 2 else x
    return x


def check(result: Any, wanted: Any) -> None:
    import numpy as np

    np.testing.assert_allclose(result, wanted, atol=0.03)


def with_stfd(mapped: bool = True) -> Serve:
    import stfd

    c = stfd.connect()
    shapes = list(zip(WIDTHS[1:], WIDTHS, strict=False))
    count = sum(outputs * (inputs + 1) for outputs, inputs in shapes)
    shared = c.named("mlp", count, "float16", wait_for_seal=True, keep=True)
    parts, at = [], 0
    for outputs, inputs in shapes:
        end = at + outputs * inputs
        parts.append((shared[at:end].reshape(outputs, inputs), shared[end : end + outputs]))
        at = end + outputs
    if shared.created:
        for (weights, bias), values in zip(parts, layers(), strict=True):
            weights.write(values[0])
            bias.write(values[1])
        shared.seal()

    g = stfd.Graph("mlp")
    x = g.data("x", "float16", (BATCH, WIDTHS[0]))
    for weights, bias in parts[:-1]:
        hidden = g.temp("float16", (BATCH, len(bias)))
        g.matmul(x, weights.T, hidden, bias=bias, activation="relu")
        x = hidden
    g.matmul(x, parts[-1][0].T, g.data("y", "float16", (BATCH, WIDTHS[-1])), bias=parts[-1][1])
    if not mapped:
        step = c.prepare(g)
        return lambda request: step.launch({"x": request}, fetch="y").wait().outputs[0]

    # The first layer reads its input many times, and the last writes its output once.
    inputs_there = c.host_array((BATCH, WIDTHS[0]), "float16", accessibility="host")
    outputs_there = c.host_array((BATCH, WIDTHS[-1]), "float16")
    step = c.prepare(g, {"x": inputs_there, "y": outputs_there})
    inputs_here, outputs_here = inputs_there.mapped, outputs_there.mapped

    def serve(request: Any) -> Any:
        inputs_here[...] = request
        step.launch().wait()
        return outputs_here.copy()

    return serve


def with_torch(values: Callable[[], list[tuple[Any, Any]]] = layers) -> Serve:
    import torch

    parts = [[torch.from_numpy(part).cuda() for part in layer] for layer in values()]
    inputs = torch.zeros((BATCH, WIDTHS[0]), dtype=torch.float16, pin_memory=True)
    outputs = torch.zeros((BATCH, WIDTHS[-1]), dtype=torch.float16, pin_memory=True)

    def forward() -> None:
        x = inputs.to("cuda", non_blocking=True)
        for weights, bias in parts[:-1]:
            x = torch._addmm_activation(bias, x, weights.T)  # Bias and ReLU fused, as in stfd.
        outputs.copy_(torch.addmm(parts[-1][1], x, parts[-1][0].T), non_blocking=True)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    torch.cuda.set_stream(stream)
    forward()
    with torch.cuda.graph(graph, stream=stream):
        forward()
    inputs_here, outputs_here = inputs.numpy(), outputs.numpy()

    def serve(request: Any) -> Any:
        inputs_here[...] = request
        graph.replay()
        stream.synchronize()
        return outputs_here.copy()

    serve.__dict__["weights"] = parts  # The graph has only their addresses.
    return serve


def keep_serving(serve: Serve) -> None:
    """Two requests in turn. Each result must equal the checked one of its request."""
    pair = list(requests())
    first = [serve(request) for request in pair]
    for request, result in zip(pair, first, strict=True):
        check(result, expected(request))
    known = [result.tobytes() for result in first]
    say("ready")
    start = float(input())
    served = turn = 0
    while (now := time.monotonic()) < start + SERVING_SECONDS:
        turn ^= 1
        if serve(pair[turn]).tobytes() != known[turn]:
            raise RuntimeError("a result has changed")
        served += now >= start
    say(served / SERVING_SECONDS)
    input()  # Its memory is yet to be measured.


def first_result(make: Callable[[], Serve]) -> None:
    start = time.monotonic()
    serve = make()
    request = requests()[0]
    result = serve(request)
    seconds = time.monotonic() - start
    check(result, expected(request))
    say(seconds)


def first_result_of_torch() -> None:
    """The weights are in memory before the clock starts, and so PyTorch has NumPy imported too."""
    values = layers()
    first_result(lambda: with_torch(lambda: values))


def launch() -> None:
    import stfd
    import torch

    c = stfd.connect()
    g = stfd.Graph("increment")
    g.map("x += a;", x=stfd.rw(g.data("x", "int64", 256)), a=g.param("a", "int64", default=1))
    owned = c.zeros(256, "int64")
    step = c.prepare(g, {"x": owned})
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.set_stream(stream)
    tensor = torch.zeros(256, dtype=torch.int64, device="cuda").add_(0)
    with torch.cuda.graph(graph, stream=stream):
        tensor.add_(1)

    def replay() -> None:
        graph.replay()
        stream.synchronize()

    def both_in_torch() -> None:
        tensor.add_(1)
        replay()

    def alternating() -> None:
        tensor.add_(1)
        on_tensor.launch()
        stream.synchronize()

    def bind_tensor() -> None:
        on_tensor.launch({"x": tensor}).wait()

    other = stfd.connect()
    on_tensor = other.prepare(g, {"x": tensor})
    # Each with its calls in a round, and what a call adds to the tensor and to the owned array.
    contenders: dict[str, tuple[Callable[[], object], int, int, int]] = {
        "graph": (replay, 2000, 1, 0),
        "owned": (lambda: step.launch().wait(), 2000, 0, 1),
        "scalar": (lambda: step.launch({"a": 1}).wait(), 2000, 0, 1),
        "tensor": (bind_tensor, 200, 1, 0),
        "both_in_torch": (both_in_torch, 200, 2, 0),
        "alternating": (alternating, 200, 2, 0),
    }
    times: dict[str, list[int]] = {name: [] for name in contenders}
    in_tensor = in_owned = 0
    for _ in range(7):
        for name, (call, count, to_tensor, to_owned) in contenders.items():
            for _ in range(count):
                start = time.perf_counter_ns()
                call()
                times[name].append(time.perf_counter_ns() - start)
            in_tensor += count * to_tensor
            in_owned += count * to_owned
    if (tensor != in_tensor).any() or (owned.numpy() != in_owned).any():
        raise RuntimeError("a launch was lost or repeated")
    say({name: statistics.median(each) / 1e3 for name, each in times.items()})


def chain_of_maps() -> None:
    """The steps of MapStep in bench/work/formulas.h."""
    import numpy as np
    import stfd
    import torch

    sources = (
        "y = fmaf(x, 0.75f, {0}f);",
        "y = fmaxf(x, x * {0}f);",
        "y = {0}f - x;",
        "y = x * (1 + {0}f);",
    )
    constants = [(index + 1) / 128 for index in range(64)]

    fours = [constants[at : at + 4] for at in range(0, len(constants), 4)]

    def chain(x: Any) -> Any:
        for a, b, c, d in fours:
            x = x * 0.75 + a
            x = (c - torch.maximum(x, x * b)) * (1 + d)
        return x

    values = np.random.default_rng(2).standard_normal(1 << 20, np.float32)
    client, graph = stfd.connect(), stfd.Graph("maps")
    result = client.zeros(len(values), "float32")
    first = client.array(values)
    x: Any = first
    for index, constant in enumerate(constants):
        y = result if constant == constants[-1] else graph.temp("float32", len(values))
        graph.map(sources[index % 4].format(constant), x=stfd.read(x), y=stfd.write(y))
        x = y
    prepared = client.prepare(graph)

    tensor = torch.from_numpy(values).cuda()
    torch._dynamo.mark_static_address(tensor)  # Or each call would copy it first.
    with_graphs = torch.compile(chain, mode="reduce-overhead", fullgraph=True)
    plain = torch.compile(chain, fullgraph=True)
    plain(tensor)
    captured, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    with torch.cuda.graph(captured):
        of_captured = plain(tensor)
    deadline = time.monotonic() + 20
    while not prepared.launch().wait().fused_tasks and time.monotonic() < deadline:
        pass

    contenders: dict[str, Callable[[], Any]] = {
        "stfd": lambda: prepared.launch().wait(),
        "reduce_overhead": lambda: (with_graphs(tensor), stream.synchronize()),
        "captured": lambda: (captured.replay(), stream.synchronize()),
    }
    times: dict[str, list[int]] = {name: [] for name in contenders}
    for _, (name, call), _ in itertools.product(range(7), contenders.items(), range(500)):
        start = time.perf_counter_ns()
        call()
        times[name].append(time.perf_counter_ns() - start)
    for each in (result.numpy(), with_graphs(tensor).cpu(), of_captured.cpu()):
        np.testing.assert_allclose(each, chain(tensor).cpu(), atol=1e-4)
    say({name: statistics.median(each) / 1e3 for name, each in times.items()})


JOBS: dict[str, Callable[[], None]] = {
    "launch": launch,
    "maps": chain_of_maps,
    "serve_stfd": lambda: keep_serving(with_stfd()),
    "serve_stfd_numpy": lambda: keep_serving(with_stfd(mapped=False)),
    "serve_torch": lambda: keep_serving(with_torch()),
    "first_stfd": lambda: first_result(with_stfd),
    "first_torch": first_result_of_torch,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]]()
