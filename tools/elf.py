"""Makes programs that were linked against the environment run without it."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.workspace import CORES, PREFIX, output_of

_BINUTILS = f"{PREFIX}/bin/x86_64-conda-linux-gnu-"
_X86_64 = 62


def is_host_code(path: Path) -> bool:
    """Cubins are ELF files too, and must stay as they are."""
    with path.open("rb") as file:
        header = file.read(20)
    return header[:4] == b"\x7fELF" and int.from_bytes(header[18:], "little") == _X86_64


def _needed(path: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of(_BINUTILS + "readelf", "-d", path))


def _is_ours_to_ship(library: Path) -> bool:
    # glibc is not in lib/ at all, and NVIDIA's libraries are links into targets/.
    return library.exists() and not library.resolve().is_relative_to(PREFIX.resolve() / "targets")


def environment_libraries(programs: list[Path]) -> set[Path]:
    """The libraries that the programs load from the environment, directly or not."""
    found: set[Path] = set()
    pending = list(programs)
    while pending:
        for name in _needed(pending.pop()):
            library = PREFIX / "lib" / name
            if library not in found and _is_ours_to_ship(library):
                found.add(library)
                pending.append(library)
    return found


def _install(source: Path, destination: Path, libraries: Path, names: dict[str, str]) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # A copy first: the originals are hard links into the package cache and Bazel's.
    shutil.copyfile(source, destination)
    destination.chmod(0o755)
    output_of(_BINUTILS + "strip", "--strip-unneeded", destination)
    rpath = "$ORIGIN/" + os.path.relpath(libraries, destination.parent)
    needed = _needed(destination)
    renames = [
        word for old in needed if old in names for word in ("--replace-needed", old, names[old])
    ]
    if renames:
        output_of("patchelf", *renames, destination)
    if source.name in names:
        output_of("patchelf", "--set-soname", destination.name, destination)
    if needed:
        # RPATH, unlike RUNPATH, wins over another gRPC or libstdc++ in $LD_LIBRARY_PATH.
        output_of("patchelf", "--force-rpath", "--set-rpath", rpath, destination)


def install_all(sources: dict[Path, Path], libraries: Path, names: dict[str, str]) -> None:
    """Makes stripped copies, by their paths, that look in `libraries` wherever all are moved.

    `names` has the new names of libraries that get one.
    """
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda path: _install(sources[path], path, libraries, names), sources))
