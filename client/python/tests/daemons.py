"""Private daemons, and child processes that use the package under test."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
ROOT = PACKAGE.parent.parent
# A checkout has its programs in Bazel's tree. A bundle is laid out as that is.
BUILT = ROOT / "bazel-bin" if (ROOT / "WORKSPACE").exists() else ROOT
HAS_GPU = os.path.exists("/dev/nvidiactl") or "STFD_REQUIRE_GPU" in os.environ


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


class Daemon:
    def __init__(self, backend, *flags):
        # Not in $TMPDIR, which may be too long for the path of a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="stfd-", dir="/tmp"))
        self.folder.chmod(0o711)
        self.socket = str(self.folder / "a b%20?.sock")
        command = [BUILT / "daemon/stfd", "--socket", self.socket, "--backend", backend]
        self.process = subprocess.Popen([*command, "--log-level", "error", *flags])
        eventually(self._listens)

    def _listens(self):
        assert self.process.poll() is None, "the daemon did not start"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def ask(self, *words):
        command = [BUILT / "client/stfctl/stfctl", "--socket", self.socket, *words, "--json"]
        return json.loads(subprocess.check_output(command))

    def engine(self):
        (engine,) = self.ask("status")["engines"]
        return engine

    def start_python(self, program, environment=None, **options):
        """`program` is source text, or a path."""
        source = [program] if isinstance(program, Path) else ["-c", textwrap.dedent(program)]
        path = os.pathsep.join(filter(None, [str(PACKAGE), os.environ.get("PYTHONPATH")]))
        variables = os.environ | {"STFD_SOCKET": self.socket, "PYTHONPATH": path}
        return subprocess.Popen(
            [sys.executable, *source],
            env=variables | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )

    def run_python(self, program, environment=None, **options):
        with self.start_python(program, environment, **options) as child:
            try:
                output, _ = child.communicate(timeout=120)
            finally:
                child.kill()
        assert child.returncode == 0, output
        return output
