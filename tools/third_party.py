"""What bundles and packages take from the environment beside libraries: headers and licences."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from tools.workspace import PREFIX, bazel_info

BUILT_HEADERS = "daemon/include"
HEADER_PACKAGES = ("cccl", "cuda-cudart-dev_linux-64")


def install_headers(prefix: Path) -> None:
    """Those that source text can include."""
    shutil.copytree(
        Path(bazel_info()["bazel-bin"], BUILT_HEADERS),
        prefix / "share/stfd/include",
        # CUDASTF and its like are host code.
        ignore=lambda parent, _: ["experimental"] if Path(parent).name == "cuda" else [],
    )


def install_licences(prefix: Path, packages: Iterable[str], libraries: Iterable[Path]) -> list[str]:
    """Of those packages, and of the ones that have the libraries. Returns those that it lacks."""
    folder = prefix / "share/stfd/licenses"
    folder.mkdir(parents=True)
    files = {str(library.resolve().relative_to(PREFIX.resolve())) for library in libraries}
    wanted = set(packages)
    index, lacking = [], []
    for path in sorted(PREFIX.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        name = record["name"]
        if name not in wanted and files.isdisjoint(record["files"]):
            continue
        index.append(f"{name} {record['version']}: {record['license']}\n")
        texts = Path(record.get("extracted_package_dir", "/"), "info/licenses")
        installed = [PREFIX / file for file in record["files"] if "share/licenses/" in file]
        if texts.is_dir():
            shutil.copytree(texts, folder / name)
        elif installed:
            (folder / name).mkdir()
            for file in installed:
                shutil.copyfile(file, folder / name / file.name)
        else:
            lacking.append(name)
    (folder / "INDEX").write_text("".join(index))
    return lacking
