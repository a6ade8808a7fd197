"""Packs the programs, tests and benchmarks for a host that has no build tools."""

import argparse
import json
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools import elf, python, third_party
from tools.workspace import ROOT, ToolError, bazel_build, bazel_info, output_of, pack

_NAME = "stfd-bundle"
_COMMANDS = ("daemon/stfd", "client/stfctl/stfctl")
_TIMEOUT_SECONDS = {"short": 60, "moderate": 300, "long": 900, "eternal": 3600}  # As in Bazel.
_PYTHON_FILES = (
    "client/python/**/*",
    "bench/python/*",
    "examples/python/*",
    "examples/graphs/*",
    "examples/axpy.cc",
    "packaging/**/*",
    "proto/**/*.proto",
    "tests/operations/**/*",
)
_PYTEST = "python3 -m pytest -q --junitxml=$XML_OUTPUT_FILE"


@dataclass
class Program:
    label: str
    test_line: str | None  # For tests.list.


def _path_of(label: str, package: str = "") -> str:
    """Where a target's file lies, in bazel-bin and in the bundle alike."""
    if not label.startswith("//"):
        return f"{package}/{label.removeprefix(':')}"
    package, _, name = label.removeprefix("//").partition(":")
    return str(Path(package, name or Path(package).name))


def _parse_rule(line: str) -> Program:
    rule = json.loads(line)["rule"]
    label = rule["name"]
    attributes = {attribute["name"]: attribute for attribute in rule["attribute"]}
    tags = attributes["tags"].get("stringListValue", [])
    if not rule["ruleClass"].endswith("_test") or "manual" in tags:
        return Program(label, None)
    package = label.removeprefix("//").partition(":")[0]
    seconds = _TIMEOUT_SECONDS[attributes["timeout"]["stringValue"]]
    variables = attributes["env"].get("stringDictValue", [])
    command = [shlex.quote(f"{pair['key']}={pair['value']}") for pair in variables]
    command += [f"./{_path_of(label)}", *attributes["args"].get("stringListValue", [])]
    expanded = re.sub(
        r"\$\((?:location|rootpath) (.*?)\)",
        lambda match: _path_of(match[1], package),
        " ".join(command),
    )
    return Program(label, f"{_path_of(label)} {seconds} {expanded}\n")


def _find_programs(patterns: list[str]) -> list[Program]:
    query = f'kind("cc_binary|_test", set({" ".join(patterns)}) + labels(srcs, //:programs))'
    query += " except kind(cc_binary, //tests/fuzz:all)"  # They link only under `./dev fuzz`.
    rules = output_of("bazel", "query", "--output=streamed_jsonproto", query).splitlines()
    return sorted(map(_parse_rule, rules), key=lambda program: program.label)


def _find_files(programs: list[Program]) -> dict[str, Path]:
    """Each program and its data, by path in the bundle."""
    built = Path(bazel_info()["bazel-bin"])
    files = {}
    for program in programs:
        manifest = built / f"{_path_of(program.label)}.runfiles_manifest"
        for line in manifest.read_text().splitlines():
            runfile, _, source = line.partition(" ")
            repository, _, path = runfile.partition("/")
            if repository == "stfd" and not path.startswith(third_party.BUILT_HEADERS + "/"):
                files[path] = Path(source)
    return files


def _lay_out(folder: Path, programs: list[Program]) -> None:
    files = _find_files(programs)
    binaries = [source for source in files.values() if elf.is_host_code(source)]
    libraries = elf.environment_libraries(binaries)
    files |= {f"lib/{library.name}": library for library in libraries}
    files["run-tests"] = ROOT / "tools/run-tests"
    for source in (file for pattern in _PYTHON_FILES for file in ROOT.glob(pattern)):
        if source.is_file() and source.suffix != ".pyc":
            files[str(source.relative_to(ROOT))] = source
    code = {folder / path: source for path, source in files.items() if elf.is_host_code(source)}
    elf.install_all(code, folder / "lib", {})
    for path, source in files.items():
        if folder / path not in code:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / path)
    third_party.install_headers(folder)
    third_party.install_licences(folder, third_party.HEADER_PACKAGES, libraries)
    python.generate_stubs(folder / "proto/python")
    tests = "".join(program.test_line or "" for program in programs)
    tests += "".join(f"{at} 600 {_PYTEST} {at}\n" for at in ("client/python", "tests/operations"))
    (folder / "tests.list").write_text(tests)
    (folder / "bin").mkdir()
    for command in _COMMANDS:
        (folder / "bin" / Path(command).name).symlink_to(Path("..", command))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument(
        "targets", nargs="*", default=["//..."], help="besides stfd and stfctl (default: //...)"
    )
    patterns = parser.parse_args().targets
    programs = _find_programs(patterns)
    bazel_build([program.label for program in programs])
    archive = ROOT / "dist" / f"{_NAME}.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        _lay_out(Path(scratch, _NAME), programs)
        pack(Path(scratch, _NAME), archive)
    print(f"{archive.relative_to(ROOT)}: {archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    try:
        main()
    except ToolError as error:
        sys.exit(f"bundle: {error}")
