"""A daemon as an operator has it: with a log, a state folder and stfctl."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import stfd
from daemons import BUILT, ROOT, eventually

PROGRAMS = Path(os.environ.get("STFD_TEST_PROGRAMS", BUILT))
STFD, STFCTL = PROGRAMS / "daemon/stfd", PROGRAMS / "client/stfctl/stfctl"


def run(*command, status=0, **options):
    """Returns standard output, or standard error if it is to fail."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, timeout=900, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr or done.stdout


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def in_namespaces(*kinds):
    """The start of a command that runs in new ones."""
    command = [tool("unshare"), *(f"--{kind}" for kind in kinds), "--fork", "--kill-child"]
    if subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("this process may make no namespaces")
    return command


def as_user(uid, *groups):
    identity = [
        f"--reuid={uid}",
        f"--regid={uid}",
        f"--groups={','.join(map(str, (uid, *groups)))}",
    ]
    # A checkout's programs load libraries from a folder that may be closed to other users.
    caps = "-all,+dac_read_search" if (ROOT / "WORKSPACE").exists() else "-all"
    sets = [f"--{name}={caps}" for name in ("bounding-set", "inh-caps", "ambient-caps")]
    return [tool("setpriv"), *identity, "--no-new-privs", *sets]


def listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Service:
    def __init__(self, folder, *flags, backend, before=(), program=STFD, wait=True, **options):
        self.socket, self.state, self._log = folder / "stfd.sock", folder / "state", folder / "log"
        command = [*before, program, "--socket", self.socket, "--state-dir", self.state]
        variables = os.environ | options.pop("env", {})
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, [*command, "--backend", backend, *flags])),
                **{"stderr": log, "env": variables} | options,
            )
        if wait:
            eventually(lambda: self.process.poll() is not None or listens(self.socket))
            assert self.process.poll() is None, self.log()

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.wait(60)

    def log(self):
        return self._log.read_text()

    def connect(self, **options):
        return stfd.connect(self.socket, **options)

    def ctl(self, *words, before=(), **options):
        return run(*before, STFCTL, "--socket", self.socket, *words, **options)

    def ask(self, *words, **options):
        return json.loads(self.ctl(*words, "--json", **options))

    def engine(self):
        (engine,) = self.ask("status")["engines"]
        return engine

    def kill_engine(self):
        old = self.engine()["pid"]
        os.kill(old, signal.SIGKILL)
        eventually(lambda: (engine := self.engine())["ready"] and engine["pid"] != old)


def chain(array, length, name="chain"):
    """A structure of its own for each length, of one kernel."""
    g = stfd.Graph(name)
    for _ in range(length):
        g.map("x += 1;", x=stfd.rw(array))
    return g
