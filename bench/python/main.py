"""The benchmark's Python sections. It starts workers.py, and prints one row on each line."""

import contextlib
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORKERS = 12
NEWCOMERS = 3


def emit(name: str, unit: str, figure: float, **more: Any) -> None:
    row = {"name": name, "unit": unit, "figure": figure, "peer": "", "peer_figure": None}
    rest = {"score": "figure", "at_most": None, "at_least": None, "note": ""}
    print(json.dumps(row | rest | more), flush=True)


def against(peer: str, figure: float, score: str) -> dict[str, Any]:
    return {"peer": peer, "peer_figure": figure, "score": score}


@contextlib.contextmanager
def started(command: list[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | variables, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def daemon(variables: dict[str, str]) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket = f"{folder}/stfd.sock"
        command = [sys.argv[1], "--socket", socket, "--backend", "cuda", "--log-level", "warning"]
        with started(command, variables) as process:
            while not os.path.exists(socket):
                if process.poll() is not None:
                    raise RuntimeError("the daemon did not start")
                time.sleep(0.01)
            yield variables | {"STFD_SOCKET": socket}


@contextlib.contextmanager
def mps() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        options: dict[str, Any] = {"env": os.environ | variables, "stdout": subprocess.DEVNULL}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], check=True, **options)
        try:
            yield variables
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input=b"quit\n", check=False, **options)


def worker(job: str, variables: dict[str, str]) -> Any:
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    package = {"PYTHONPATH": str(HERE.parent.parent / "client/python")}
    return started([sys.executable, str(HERE / "workers.py"), job], variables | threads | package)


def answer(process: subprocess.Popen[str]) -> Any:
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise RuntimeError(f"worker {process.args!r} ended with status {process.wait()}")
    return json.loads(line)


def alone(job: str, variables: dict[str, str]) -> Any:
    with worker(job, variables) as process:
        return answer(process)


def used_mebibytes() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(float, subprocess.check_output(query, text=True).split()))


def serve(job: str, variables: dict[str, str], idle_mebibytes: float) -> tuple[float, float]:
    """Requests a second of all workers together, and the GPU memory that they take."""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(worker(job, variables)) for _ in range(WORKERS)]
        for process in processes:
            answer(process)
        start = time.monotonic() + 0.2
        for process in processes:
            print(start, file=process.stdin, flush=True)
        return sum(map(answer, processes)), used_mebibytes() - idle_mebibytes


def first_result(job: str, variables: dict[str, str]) -> float:
    return float(1e3 * statistics.median(alone(job, variables) for _ in range(NEWCOMERS)))


def main() -> None:
    if importlib.util.find_spec("torch") is None or importlib.util.find_spec("grpc") is None:
        print(
            json.dumps({"skipped": "the Python rows need python3 with torch, grpcio and protobuf"})
        )
        return
    {"serving": measure_serving, "compiled": measure_compiled}[sys.argv[2]]()


def measure_compiled() -> None:
    with daemon({}) as variables:
        times = alone("maps", variables)
    name = "Python: chain of 64 maps over 2^20 floats"
    peer = against("torch.compile, reduce-overhead", times["reduce_overhead"], "figure / peer")
    emit(name, "us", times["stfd"], at_most=1, **peer)
    peer = against("torch.compile, captured by hand", times["captured"], "figure / peer")
    emit(name, "us", times["stfd"], **peer)


def measure_serving() -> None:
    idle = used_mebibytes()
    with daemon({}) as variables:
        rate, memory = serve("serve_stfd", variables, idle)
        newcomer = first_result("first_stfd", variables)
        numpy_rate, _ = serve("serve_stfd_numpy", variables, idle)
        times = alone("launch", variables)
    graph = against("torch.cuda.CUDAGraph", times["graph"], "figure - peer")
    emit("Python: 1 task, submit to done", "us", times["owned"], at_most=15, **graph)
    emit("Python: 1 task, a scalar bound", "us", times["scalar"], **graph)
    emit("Python: 1 task, a tensor bound, in its stream", "us", times["tensor"], **graph)
    pair = against("both in PyTorch", times["both_in_torch"], "figure - peer")
    emit("Python: own kernel, then a launch", "us", times["alternating"], **pair)
    peer = against("PyTorch", first_result("first_torch", {}), "peer / figure")
    emit("Python: a new worker's first result", "ms", newcomer, at_least=5, **peer)

    own_rate, own_memory = serve("serve_torch", {}, idle)
    requests, taken = f"Python: {WORKERS} MLP workers", f"Python: GPU memory of {WORKERS} workers"
    peer = against("PyTorch", own_rate, "figure / peer")
    emit(requests, "requests/s", rate, at_least=5, **peer)
    emit(f"{requests}, NumPy in and out", "requests/s", numpy_rate, **peer)
    emit(taken, "MiB", memory, at_most=0.2, **against("PyTorch", own_memory, "figure / peer"))
    if shutil.which("nvidia-cuda-mps-control") is None:
        print(json.dumps({"skipped": "the rows under MPS need nvidia-cuda-mps-control"}))
        return
    with mps() as under_mps:
        mps_rate, mps_memory = serve("serve_torch", under_mps, idle)
        name = "PyTorch under MPS"
        emit(
            f"{requests}, against MPS",
            "requests/s",
            rate,
            at_least=1,
            **against(name, mps_rate, "figure / peer"),
        )
        emit(f"{taken}, against MPS", "MiB", memory, **against(name, mps_memory, "figure / peer"))
        with daemon(under_mps) as variables:
            times = alone("launch", variables)
    pair = against("both in PyTorch", times["both_in_torch"], "figure - peer")
    emit("Python: own kernel, then a launch, under MPS", "us", times["alternating"], **pair)


if __name__ == "__main__":
    main()
