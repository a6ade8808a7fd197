"""The daemon's side of systemd's protocols, without systemd itself."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time

import pytest
import stfd
from daemons import eventually
from services import STFD, chain, listens, run, tool


class Manager:
    """The other end of $NOTIFY_SOCKET."""

    def __init__(self, address):
        self.variables = {"NOTIFY_SOCKET": address}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(address.replace("@", "\0", 1))

    def hears(self, line, seconds=20):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._socket.settimeout(left)
            with contextlib.suppress(TimeoutError):
                if line in (message := self._socket.recv(4096).decode()).splitlines():
                    return message
        return None


@pytest.fixture
def manager(folder):
    return Manager(str(folder / "notify"))


@pytest.mark.parametrize("abstract", [False, True])
def test_it_tells_when_it_is_ready_reloading_and_stopping(start, folder, abstract):
    manager = Manager("@" * abstract + str(folder / "notify"))
    service = start(env=manager.variables, wait=False)
    assert "STATUS=listens on" in manager.hears("READY=1")
    assert listens(service.socket)
    service.process.send_signal(signal.SIGHUP)
    assert "MONOTONIC_USEC=" in manager.hears("RELOADING=1")
    assert manager.hears("READY=1")
    assert service.stop(signal.SIGTERM) == 0
    assert manager.hears("STOPPING=1")


def test_the_first_client_starts_it_and_the_socket_outlives_it(start, folder):
    passed = [f"--setenv={name}" for name in ("CXX", "PATH") if name in os.environ]
    socket_path = folder / "activated.sock"
    before = [tool("systemd-socket-activate"), "--listen", socket_path, *passed]
    service = start(before=before, wait=False)
    eventually(socket_path.exists)
    assert "listens on" not in service.log()
    with stfd.connect(socket_path, wait_for_daemon=5) as c:
        x = c.zeros(4)
        c.submit(chain(x, 2))
        assert c.uses_ring
        assert x.numpy().tolist() == [2] * 4
    assert not service.socket.exists()
    assert service.stop(signal.SIGTERM) == 0
    assert socket_path.is_socket()


def test_a_socket_of_another_kind_is_refused(start, folder):
    path = folder / "datagrams"
    service = start(before=[tool("systemd-socket-activate"), "--datagram", "-l", path], wait=False)
    eventually(path.exists)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"!", str(path))
    assert service.process.wait(20) == 1
    assert "one ListenStream" in service.log()


def test_a_stale_socket_is_replaced_and_a_live_one_is_not(start):
    first = start()
    assert "another daemon" in run(STFD, "--socket", first.socket, "--backend", "host", status=1)
    assert first.ask("status")["pid"] == first.process.pid
    first.stop(signal.SIGKILL)
    assert first.socket.is_socket()
    second = start()
    assert second.ask("status")["pid"] == second.process.pid


def test_the_watchdog_is_fed_beside_a_hung_engine_but_not_by_a_stuck_front(start, manager):
    log, into_log = os.pipe()
    service = start(env=manager.variables | {"WATCHDOG_USEC": "1000000"}, stderr=into_log)
    assert manager.hears("WATCHDOG=1")
    with service.connect():
        engine = service.engine()["pid"]
    os.kill(engine, signal.SIGSTOP)
    manager.hears("nothing", seconds=1)
    assert manager.hears("WATCHDOG=1")

    # With nobody reading the log, the supervisor gets stuck in telling of its engine's death.
    filler = os.open(f"/proc/self/fd/{into_log}", os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(filler, b".")
    os.kill(engine, signal.SIGKILL)
    eventually(lambda: not manager.hears("WATCHDOG=1", seconds=1.5))
    os.read(log, 1 << 20)
    assert manager.hears("WATCHDOG=1")


@contextlib.contextmanager
def busy(service):
    """Gives the errors of a client that launches without a pause, and a way to end that."""
    errors, enough = [], threading.Event()
    c = service.connect()
    step = c.prepare(chain(c.zeros(4), 1))

    def launch():
        try:
            while not enough.wait(0.005):
                step.launch().wait()
        except stfd.Error as error:
            errors.append(str(error))

    thread = threading.Thread(target=launch)
    thread.start()
    try:
        yield errors, enough
    finally:
        enough.set()
        thread.join()


def test_a_stop_refuses_newcomers_and_waits_while_clients_are_busy(start):
    service = start()
    with busy(service) as (errors, enough):
        service.process.terminate()
        eventually(lambda: service.ask("status")["stopping"])
        with pytest.raises(stfd.UnavailableError, match="stopping"):
            service.connect()
        with pytest.raises(subprocess.TimeoutExpired):
            service.process.wait(2)
        enough.set()
        assert service.process.wait(20) == 0
        assert errors == []


@pytest.mark.parametrize(("drain_time", "signals"), [("0.3s", 1), ("1h", 2)])
def test_a_drain_ends_with_its_time_or_a_second_signal(start, drain_time, signals):
    service = start("--drain-time", drain_time)
    with busy(service) as (errors, _):
        for _ in range(signals):
            service.process.terminate()
            eventually(lambda: "waiting for the work of 1 clients" in service.log())
        assert service.process.wait(20) == 0
        eventually(lambda: errors)
    assert "the daemon restarted or stopped" in errors[0]


def test_a_drain_waits_for_a_client_whose_source_is_being_compiled(start, folder):
    slow = folder / "slow-c++"
    slow.write_text(f'#!/bin/sh\nsleep 2; exec {os.environ.get("CXX", "c++")} "$@"\n')
    slow.chmod(0o755)
    reads = [f"--host-compiler-reads={path}" for path in (slow, "/bin/", "/usr/bin/")]
    service = start("--host-compiler", slow, *reads, backend="host")
    with service.connect() as c:
        x = c.zeros(4)
        service.process.terminate()
        c.submit(chain(x, 1))
        assert x.numpy().tolist() == [1] * 4
    assert service.process.wait(20) == 0
