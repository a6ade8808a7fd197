"""The checkout, the environment that ./dev has entered, and Bazel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

if "STFD_DEV_CACHE" not in os.environ or "CONDA_PREFIX" not in os.environ:
    sys.exit("Run this through ./dev, which sets up the environment.")

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["STFD_DEV_CACHE"])
PREFIX = Path(os.environ["CONDA_PREFIX"])
CORES = len(os.sched_getaffinity(0))
DISK_CACHE = f"--disk_cache={CACHE / 'bazel'}"


class ToolError(Exception):
    """A step that could not be done. Its text is for the user."""


def output_of(*command: str | Path) -> str:
    """Runs a command that must succeed, and is silent unless it fails."""
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ToolError(f"{command[0]} {command[1]} failed:\n{done.stderr}")
    return done.stdout


def bazel_info() -> dict[str, str]:
    lines = output_of("bazel", "info").splitlines()
    return {key: value for key, _, value in (line.partition(": ") for line in lines)}


def bazel_build(targets: list[str]) -> None:
    if subprocess.run(["bazel", "build", DISK_CACHE, *targets], cwd=ROOT, check=False).returncode:
        raise ToolError("the build failed")


def pack(folder: Path, archive: Path) -> None:
    if not shutil.which("xz"):
        raise ToolError("xz is not installed")
    # Readable by all, whatever the umask: some tests run clients as other users.
    neutral = ["--owner=0", "--group=0", "--mode=u+w,a+rX", "--sort=name"]
    compress = "--use-compress-program=xz --threads=0 -2"
    archive.parent.mkdir(exist_ok=True)
    output_of("tar", "-cf", archive, compress, *neutral, "-C", folder.parent, folder.name)
