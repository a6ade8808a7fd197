"""Connecting, forking, signals and deaths."""

import gc
import os
import pickle
import signal
import threading
import time
from pathlib import Path

import pytest
from daemons import ROOT, Daemon, eventually
from graphs import Gate, increment

import stfd
from stfd import _posix, _ring


def test_a_missing_daemon_is_named(tmp_path):
    with pytest.raises(stfd.UnavailableError, match=r"none.sock.*start the daemon"):
        stfd.connect(tmp_path / "none.sock")


def test_a_refused_hello_raises():
    with Daemon("host", "--max-priority", "low") as daemon:
        with pytest.raises(stfd.PermissionDeniedError):
            stfd.connect(daemon.socket, priority="high")
        stfd.connect(daemon.socket, priority="low", weight=3).close()


def test_errors_can_be_pickled(c):
    with pytest.raises(stfd.NotFoundError) as raised:
        c.zeros(1, device="GPU-none")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (stfd.NotFoundError, str(raised.value))
    assert copy.known_devices == raised.value.known_devices != ()


def test_a_session_lasts_as_long_as_anything_of_it():
    with Daemon("host") as daemon:
        x = stfd.connect(daemon.socket).array([1.0])
        gc.collect()
        time.sleep(0.6)
        assert x.item() == 1
        del x
        gc.collect()
        eventually(lambda: daemon.ask("status")["clients"] == 0)


def test_a_worker_with_owned_arrays_loads_no_cuda(daemon):
    example = ROOT / "examples/python/axpy.py"
    program = f"""
        import runpy
        runpy.run_path({str(example)!r})
        print([line for line in open("/proc/self/maps") if "libcu" in line or "nvidia" in line])
    """
    *_, result, mapped = daemon.run_python(program).splitlines()
    assert (result, mapped) == ("[12. 24. 36. 48.] 120.0", "[]")


def test_clients_survive_an_engine_and_are_told(backend):
    with Daemon(backend) as daemon, stfd.connect(daemon.socket) as c:
        x = c.array([1.0])
        step = c.prepare(increment(x))
        step.launch().wait()
        os.kill(daemon.engine()["pid"], signal.SIGKILL)
        notices = []
        eventually(lambda: notices.extend(c.take_notices()) or notices)
        assert notices[0].kind == "killed"
        assert step.launch().wait().reason == "engine_restarted"
        assert x.item() == 3


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_the_daemons_death_fails_futures_and_later_calls(transport):
    with Daemon("host") as daemon:
        c = stfd.connect(daemon.socket, transport=transport)
        x, gate, called = c.zeros(1), Gate(daemon, c), []
        held = c.submit(increment(x), waits=gate.point)
        held.add_done_callback(called.append)
        daemon.process.kill()
        # In its last moment the engine may see the gate's owner leave.
        assert isinstance(held.exception(), stfd.UnavailableError | stfd.FenceBrokenError)
        for call in (x.numpy, lambda: c.zeros(1)):
            with pytest.raises(stfd.UnavailableError):
                call()
        eventually(lambda: called == [held])
        c.close()


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_ctrl_c_ends_a_wait_and_then_the_program(host_daemon, transport):
    program = f"""
        import signal, stfd
        signal.signal(signal.SIGINT, signal.default_int_handler)
        owner = stfd.connect()
        fence = owner.create_fence()
        with stfd.connect(transport={transport!r}) as c:
            never = c.submit(stfd.Graph(), waits=c.open_fence(fence.token).at(1))
            try:
                print("waiting", flush=True)
                never.wait()
            except KeyboardInterrupt:
                print(c.array([7]).item(), flush=True)
            never.wait()
    """
    with host_daemon.start_python(program) as child:
        try:
            for expected in ("waiting\n", "7\n"):
                assert child.stdout.readline() == expected
                time.sleep(0.1)
                child.send_signal(signal.SIGINT)
            assert child.wait(20) == -signal.SIGINT
        finally:
            child.kill()


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_interrupts_at_any_moment_leave_the_session_usable(host_daemon, transport):
    program = f"""
        import random, signal, stfd, traceback
        c = stfd.connect(transport={transport!r})
        x, g = c.zeros(1), stfd.Graph()
        g.map("x = x + 1;", x=stfd.rw(x))
        step, dice, returned = c.prepare(g), random.Random(1), 0
        def interrupt(_, frame):
            callers = (each.f_code.co_name for each, _ in traceback.walk_stack(frame))
            if "__del__" in callers:  # Python would only print it.
                signal.setitimer(signal.ITIMER_REAL, 1e-4)
            else:
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        for _ in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-6, 4e-4))
                while True:
                    future = step.launch()
                    returned += 1
                    future.wait()
            except KeyboardInterrupt:
                pass
        print(returned <= x.item() <= returned + 1000)
    """
    assert host_daemon.run_python(program) == "True\n"


def test_an_interrupted_request_leaves_nothing_that_others_wait_for(host_daemon):
    program = """
        import signal, stfd
        maker, interrupted, third = (stfd.connect() for _ in range(3))
        first = maker.named("interrupted", 1, wait_for_seal=True)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            interrupted.named("interrupted", 1, wait_for_seal=True)
        except KeyboardInterrupt:
            first.release()
        print(third.named("interrupted", 1, wait_for_seal=True).created)
    """
    assert host_daemon.run_python(program) == "True\n"


def test_the_daemons_death_while_the_ring_is_opened_is_an_error():
    with Daemon("host") as daemon:
        c = stfd.connect(daemon.socket, transport="grpc")
        daemon.process.send_signal(signal.SIGSTOP)
        threading.Timer(0.2, daemon.process.kill).start()
        with pytest.raises(stfd.UnavailableError):
            c._connection.open_ring()


FORKING = """
    import os, sys, stfd
    c = stfd.connect()
    x, g = c.array([1.0]), stfd.Graph()
    g.map("x = x + 1;", x=stfd.rw(x))
    future = c.submit(g)
    future.wait()
    if os.fork() == 0:
        for use in (x.numpy, future.wait, stfd.connect, lambda: c.submit(g)):
            try:
                use()
            except stfd.UnsupportedError as error:
                print("forked" in str(error), end=" ")
        print(flush=True)
        {child}
        sys.exit()
    {parent}
"""


def test_a_forked_child_gets_errors_and_leaves_the_parents_session_alone(daemon):
    parent = "assert os.wait()[1] == 0; c.submit(g); print(x.item())"
    output = daemon.run_python(FORKING.format(child="c.close(); del x", parent=parent))
    assert output.split() == ["True"] * 4 + ["3.0"]


def test_a_forked_child_does_not_prolong_the_session(backend):
    program = FORKING.format(child="sys.stdin.read(); print('alive')", parent="os.wait()")
    with Daemon(backend) as daemon, daemon.start_python(program) as parent:
        assert parent.stdout.readline().split() == ["True"] * 4
        assert daemon.ask("status")["clients"] == 1
        parent.kill()
        eventually(lambda: daemon.ask("status")["clients"] == 0)
        parent.stdin.close()
        assert parent.stdout.read() == "alive\n"


def test_a_child_can_connect_if_it_was_forked_first(host_daemon):
    program = """
        import os, stfd
        if os.fork() == 0:
            print(stfd.connect().array([5]).item(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert host_daemon.run_python(program).split() == ["5", "0"]


def test_a_thread_leaves_the_engines_core_and_keeps_its_affinity(tmp_path):
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2 or "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("it needs two cores, and no filter on system calls")
    with open(tmp_path / "ring", "w+b") as memory:
        memory.truncate(1 << 20)
        ring = _ring.Ring(memory.fileno(), memory.fileno())
    moves = 0
    for _ in range(100):  # The kernel may move it back at any time.
        core = _posix.current_core()
        ring.words[_ring.ENGINE_CORES] = core + 1
        assert ring.make_way()
        moves += _posix.current_core() != core
    assert moves > 80
    assert os.sched_getaffinity(0) == allowed

    os.sched_setaffinity(0, {core})
    try:
        assert not ring.make_way()
        assert os.sched_getaffinity(0) == {core}
    finally:
        os.sched_setaffinity(0, allowed)
