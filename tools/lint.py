"""Checks formatting, lint and types."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools import python, tidy
from tools.workspace import CACHE, ROOT, ToolError, output_of


def _run(*command: str) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def _clang_format(files: list[str], fix: bool) -> bool:
    return _run("clang-format", "--Werror", "-i" if fix else "--dry-run", *files)


def _buildifier(files: list[str], fix: bool) -> bool:
    # Not every warning can be fixed, so a check follows either way.
    warnings = "--warnings=-native-cc-binary,-native-cc-library,-native-cc-test"
    fixed = not fix or _run("buildifier", "--mode=fix", "--lint=fix", warnings, *files)
    return _run("buildifier", "--mode=check", "--lint=warn", warnings, *files) and fixed


def _buf(files: list[str], fix: bool) -> bool:
    mode = ["--write"] if fix else ["--diff", "--exit-code"]
    results = [_run("buf", "format", *mode, file) for file in files]
    # The rules are those of a public protocol, which the daemon's own messages are not.
    return _run("buf", "lint", "proto") and all(results)


def _ruff(files: list[str], fix: bool) -> bool:
    common = ["--quiet", "--no-cache", *files]
    checked = _run("ruff", "check", "--fix" if fix else "--no-fix", *common)
    return _run("ruff", "format", *([] if fix else ["--diff"]), *common) and checked


def _mypy(files: list[str], _fix: bool) -> bool:
    sources = [file for file in files if "tests" not in Path(file).parts]
    # That Python has the client's dependencies.
    options = [
        f"--python-executable={python.interpreter('newest')}",
        f"--cache-dir={CACHE / 'mypy'}",
    ]
    return not sources or _run("mypy", *options, *sources)


def _clang_tidy(files: list[str], _fix: bool) -> bool:
    # Its fixes can change what code means, so they are left to the author.
    return tidy.check(files)


# Each with the files that it reads. The slow one comes last.
_LINTERS: dict[str, tuple[Callable[[list[str], bool], bool], tuple[str, ...]]] = {
    "clang-format": (_clang_format, ("*.cc", "*.h", "*.cu", "*.cuh")),
    "buildifier": (_buildifier, ("BUILD", "WORKSPACE", "*.bzl")),
    "buf": (_buf, ("*.proto",)),
    "ruff": (_ruff, ("*.py", "*.pyi")),
    "mypy": (_mypy, ("*.py",)),
    "clang-tidy": (_clang_tidy, ("*.cc", "*.h")),
}


def _source_files() -> list[Path]:
    try:
        listing = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        files = [ROOT / name for name in listing.split("\0")]
    except (ToolError, FileNotFoundError):
        # An exported tree, or no git. The walk does not follow Bazel's links.
        files = [Path(folder, name) for folder, _, names in os.walk(ROOT) for name in names]
    return sorted({file.relative_to(ROOT) for file in files if file.is_file()})


def _lint(name: str, files: list[Path], fix: bool) -> bool:
    linter, patterns = _LINTERS[name]
    matching = [str(file) for file in files if any(map(file.match, patterns))]
    if not matching:
        return True
    start = time.monotonic()
    try:
        clean = linter(matching, fix)
    except ToolError as error:
        print(error)
        clean = False
    verdict = "ok" if clean else "FAILED"
    print(
        f"{name}: {verdict} ({len(matching)} files, {time.monotonic() - start:.0f} s)", flush=True
    )
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat, and apply the safe fixes")
    parser.add_argument(
        "only", nargs="*", metavar="TOOL|PATH", help=f"default: all of {', '.join(_LINTERS)}"
    )
    options = parser.parse_intermixed_args()
    names = [name for name in _LINTERS if name in options.only] or list(_LINTERS)
    paths = [(ROOT / word).resolve() for word in options.only if word not in _LINTERS] or [ROOT]
    for path in paths:
        if not path.exists() or not path.is_relative_to(ROOT):
            parser.error(f"{path} is neither a tool nor a path in the checkout")
    files = [file for file in _source_files() if any(map((ROOT / file).is_relative_to, paths))]

    failed = [name for name in names if not _lint(name, files, options.fix)]
    if failed:
        print(f"lint failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
