"""Runs clang-tidy on the files that have changed since they were last found clean."""

import functools
import hashlib
import json
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import compile_commands
from tools.compile_commands import CompileCommand
from tools.workspace import CACHE, CORES, ROOT

_CLEAN = CACHE / "clang-tidy"
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)
_FINDING = re.compile(r"^(?=\S+: (?:warning|error): )", re.MULTILINE)

# The public client reads like the standard library, and so does the code that shows it off.
_SNAKE_CASE = ("client/cpp/", "examples/")
_ANY_FUNCTION_CASE = {
    "InheritParentConfig": True,
    "CheckOptions": {
        "readability-identifier-naming.FunctionIgnoredRegexp": "[a-z][a-z0-9_]*",
        "readability-identifier-naming.TypeAliasIgnoredRegexp": "[a-z][a-z0-9_]*",
    },
}


def _options(source: str) -> list[str]:
    if source.partition("/bin/")[2].startswith(_SNAKE_CASE) or source.startswith(_SNAKE_CASE):
        return [f"--config={json.dumps(_ANY_FUNCTION_CASE)}"]
    # Their headers are checked with their own sources.
    return [f"--exclude-header-filter=^{re.escape(str(ROOT))}/({'|'.join(_SNAKE_CASE)})"]


@functools.cache
def _scan(path: Path) -> tuple[str, list[str]]:
    """A file's digest, and what it includes."""
    text = path.read_bytes()
    return hashlib.sha256(text).hexdigest(), _INCLUDE.findall(text.decode(errors="replace"))


def _inputs(command: CompileCommand) -> list[Path]:
    """The source, and the project's files that it may reach under any #if."""
    files = [command.path]
    for file in files:
        for name in _scan(file)[1]:
            candidates = (folder / name for folder in (file.parent, *command.project_folders))
            header = next((path.resolve() for path in candidates if path.is_file()), None)
            if header and header not in files:
                files.append(header)
    return files


def _stamp(command: CompileCommand, inputs: list[Path]) -> Path:
    folders = {folder for file in inputs for folder in file.parents if folder.is_relative_to(ROOT)}
    configs = sorted(filter(Path.exists, (folder / ".clang-tidy" for folder in folders)))
    rules = [Path(__file__), Path(compile_commands.__file__), *configs]
    # The compiler's path names the environment, and so fixes clang-tidy and every library.
    # The checkout's path is left out, so that all checkouts share the results.
    key = [command.source, command.compiler, *command.flags]
    key += [_scan(file)[0] for file in rules + inputs]
    return _CLEAN / hashlib.sha256("\0".join(key).encode()).hexdigest()


def _findings(unit: CompileCommand, stamp: Path) -> list[str]:
    source = unit.source
    with tempfile.TemporaryDirectory() as folder:
        # A merged source lies outside the checkout, where clang-tidy would find no rules.
        shutil.copy(ROOT / ".clang-tidy", folder)
        path = unit.path if unit.path.is_relative_to(ROOT) else shutil.copy(unit.path, folder)
        entry = {"directory": str(ROOT), "file": str(path), "arguments": unit.arguments(path)}
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        command = ["clang-tidy", "--quiet", "-p", folder, *_options(source), str(path)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        stamp.touch()
        return []
    text = done.stdout or f"{source}: clang-tidy ended with {done.returncode}\n{done.stderr}"
    return [finding for finding in _FINDING.split(text.replace(f"{ROOT}/", "")) if finding]


def check(files: list[str]) -> bool:
    """Checks the files through the translation units that have them."""
    commands = {
        source: command
        for source, command in compile_commands.load().items()
        if source.endswith("_merged.cc") or not source.startswith(("bazel-out/", "external/"))
    }
    inputs = {source: _inputs(command) for source, command in commands.items()}
    sources: list[str] = []
    unbuilt = []
    for file in sorted(files, key=lambda file: file.endswith(".h")):
        units = [source for source in inputs if ROOT / file in inputs[source]]
        if not units and file.endswith(".cc"):
            unbuilt.append(file)
            print(f"{file}: no Bazel target compiles this file")
        if not set(units) & set(sources):
            sources += units[:1]
    sources.sort(key=lambda source: -len(inputs[source]))  # The slowest first.
    stamps = {source: _stamp(commands[source], inputs[source]) for source in sources}
    stale = [source for source in sources if not stamps[source].exists()]
    print(f"{len(stale)} of {len(sources)} sources need checking", flush=True)

    _CLEAN.mkdir(exist_ok=True)
    seen: set[str] = set()
    with ThreadPoolExecutor(CORES) as pool:
        for findings in pool.map(lambda file: _findings(commands[file], stamps[file]), stale):
            # A header's finding comes once from every source that includes it.
            for finding in findings:
                if (headline := finding.partition("\n")[0]) not in seen:
                    seen.add(headline)
                    print(finding, end="", flush=True)
    return not seen and not unbuilt
