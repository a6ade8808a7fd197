"""Bazel's compile commands, rewritten for Clang's tools to run from the checkout."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.workspace import DISK_CACHE, ROOT, bazel_info, output_of

_GCC_ONLY = ("-fno-canonical-system-headers", "-frandom-seed=", "-Werror", "-MD", "-Wno-subobject")
_OUTPUTS = ("-MF", "-o", "-c")
# Such a folder only holds links to its package's headers, and may not be built yet.
_VIRTUAL_INCLUDES = re.compile(r"bazel-out/[^/]+/bin/(.*)/_virtual_includes/.*")


@dataclass
class CompileCommand:
    source: str
    path: Path
    compiler: str
    flags: list[str]
    project_folders: list[Path]  # Where its own and its generated headers are.
    library_folders: list[Path]

    def arguments(self, path: Path | str) -> list[str]:
        # Tools pass over system headers. Bazel's own choice would hide the client's public ones.
        includes = [
            f"-isystem{folder}" if "bazel-out" in folder.parts else f"-I{folder}"
            for folder in self.project_folders
        ]
        includes += [f"-isystem{folder}" for folder in self.library_folders]
        return [self.compiler, *self.flags, *includes, "-c", str(path)]


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Into flags and include folders."""
    flags, folders = [], []
    words: Iterator[str] = iter(arguments)
    for word in words:
        if word in _OUTPUTS:
            next(words)
        elif word in ("-iquote", "-isystem"):
            folders.append(next(words))
        elif word.startswith("-I"):
            folders.append(_VIRTUAL_INCLUDES.sub(r"\1", word[2:]))
        elif not word.startswith(_GCC_ONLY):
            flags.append(word)
    return flags, list(dict.fromkeys(folders))


def load() -> dict[str, CompileCommand]:
    """By source file. Builds the generated headers and merged sources, and compiles nothing."""
    headers = output_of(
        "bazel", "query", r'filter("(\.h|_merged\.cc)$", kind("generated file", //...:*))'
    )
    output_of("bazel", "build", DISK_CACHE, *headers.split())
    aquery = ["aquery", "--output=jsonproto", "--noinclude_artifacts", "--build_manual_tests"]
    actions = json.loads(output_of("bazel", *aquery, 'mnemonic("CppCompile", //...)'))["actions"]
    info = bazel_info()
    built, fetched = Path(info["execution_root"]), Path(info["output_base"])

    commands = {}
    for action in actions:
        compiler, *arguments = action["arguments"]
        source = arguments[arguments.index("-c") + 1]
        flags, folders = _split(arguments)
        project = [
            (built if folder.startswith("bazel-out/") else ROOT) / folder
            for folder in folders
            if "external/" not in folder
        ]
        libraries = [fetched / folder for folder in folders if folder.startswith("external/")]
        path = (built if source.startswith("bazel-out/") else ROOT) / source
        commands[source] = CompileCommand(source, path, compiler, flags, project, libraries)
    return commands
