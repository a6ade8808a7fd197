"""Runs the tests, and ends with one line that counts their cases."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import package, python
from tools.results import Counts, count_by_target
from tools.workspace import DISK_CACHE, ROOT, ToolError

_NO_TESTS_FOUND = 4
_INTERRUPTED = 8
_OPERATIONS = "tests/operations"


def _is_target(argument: str) -> bool:
    if argument.startswith("-"):
        return False
    return ":" in argument or "/" in argument or argument == "..." or (ROOT / argument).is_dir()


def _run(config: str, arguments: list[str]) -> dict[str, Counts]:
    with tempfile.NamedTemporaryFile(suffix=".json") as events:
        command = ["bazel", "test", DISK_CACHE, "--keep_going"]
        command += [f"--build_event_json_file={events.name}"]
        command += [] if config == "plain" else [f"--config={config}"]
        status = subprocess.run([*command, *arguments], cwd=ROOT, check=False).returncode
        if status == _INTERRUPTED:
            raise KeyboardInterrupt
        targets = count_by_target(Path(events.name))
    # Such as a bad flag or a broken BUILD file, which belongs to no target.
    if status not in (0, _NO_TESTS_FOUND) and not any(c.failed for c in targets.values()):
        targets[f"bazel, with status {status}"] = Counts(failed=1)
    return targets


def _test_operations(arguments: list[str]) -> dict[str, Counts]:
    with tempfile.TemporaryDirectory() as packages:
        try:
            package.build(Path(packages))
        except ToolError as error:
            print(error)
            return {"the packages": Counts(failed=1)}
        folder = ROOT / _OPERATIONS
        return {
            _OPERATIONS: python.run_pytest("newest", folder, arguments, STFD_TEST_PACKAGES=packages)
        }


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev test",
        description=__doc__,
        epilog="Other arguments go to `bazel test`. The default is //..., client/python and "
        "tests/operations; after one of the last two, which names that alone, they go to pytest.",
        allow_abbrev=False,
    )
    parser.add_argument("--asan", action="store_true", help="under ASan and UBSan")
    parser.add_argument("--tsan", action="store_true", help="those tagged tsan, under TSan")
    parser.add_argument("--all", action="store_true", help="plain, then under each sanitizer")
    options, arguments = parser.parse_known_args()
    configs = [name for name in ("asan", "tsan") if options.all or getattr(options, name)]
    if options.all or not configs:
        configs.insert(0, "plain")
    if arguments and arguments[0].strip("/") == "client/python":
        results = {"plain": python.test(arguments[1:])}
    elif arguments and arguments[0].strip("/") == _OPERATIONS:
        results = {"plain": _test_operations(arguments[1:])}
    elif any(map(_is_target, arguments)):
        results = {config: _run(config, arguments) for config in configs}
    else:
        results = {config: _run(config, ["//...", *arguments]) for config in configs}
        if "plain" in results:
            results["plain"] |= python.test([]) | _test_operations([])
    total = Counts()
    for config, targets in results.items():
        for label, counts in sorted(targets.items()):
            if counts.failed:
                print(f"FAILED ({config}): {label}")
            total += counts
    if total == Counts():
        print("No test ran.")
    print(total)
    return 1 if total.failed or total == Counts() else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
