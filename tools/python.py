"""The Python client's environments, tests and wheel."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.results import Counts, count_cases
from tools.workspace import CACHE, ROOT, ToolError, bazel_build, output_of

PACKAGE = ROOT / "client/python"


def interpreter(name: str) -> Path:
    """The Python of one of client/python/environments, which is installed on first use."""
    file = PACKAGE / "environments" / f"{name}.yml"
    prefix = CACHE / f"python-{name}-{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if tool is None:
                raise ToolError("put micromamba, mamba or conda on PATH; it installs Python")
            print(f"dev: installing Python into {prefix} (once)", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            output_of(tool, "env", "create", "--yes", "--quiet", "--prefix", prefix, "--file", file)
            (prefix / ".complete").touch()
    return prefix / "bin/python"


def run_pytest(name: str, folder: Path, arguments: list[str], **variables: str) -> Counts:
    """In the environment of that name."""
    with tempfile.NamedTemporaryFile(suffix=".xml") as report:
        command = [str(interpreter(name)), "-m", "pytest", "--quiet", f"--junitxml={report.name}"]
        limited = ["timeout", "--kill-after=10", "1200", *command, *arguments]
        status = subprocess.run(
            limited, cwd=folder, env=os.environ | variables, check=False
        ).returncode
        counts = count_cases(Path(report.name))
    counts.failed = max(counts.failed, int(status != 0))
    return counts


def test(arguments: list[str]) -> dict[str, Counts]:
    """Runs pytest in each environment, against the daemon of this checkout."""
    try:
        bazel_build(["//:programs"])
        return {
            f"{name} Python": run_pytest(name, PACKAGE, arguments) for name in ("oldest", "newest")
        }
    except ToolError as error:
        print(error)
        return {"client/python": Counts(failed=1)}


def generate_stubs(folder: Path) -> None:
    """With the oldest tools, whose output the newer libraries accept too."""
    folder.mkdir(parents=True)
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    protos = sorted(ROOT.glob("proto/stfd/v1/*.proto"))
    output_of(
        interpreter("oldest"), "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *outputs, *protos
    )


def build_wheel() -> None:
    """It prints the wheel's path."""
    command = [str(interpreter("newest")), "-m", "hatchling", "build", "--target", "wheel"]
    if subprocess.run(
        [*command, "--directory", ROOT / "dist"], cwd=PACKAGE, check=False
    ).returncode:
        raise ToolError("building the wheel failed")
