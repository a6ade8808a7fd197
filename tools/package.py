"""Builds what users install into dist/: a .deb, an archive that runs from anywhere, and a wheel."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tools import elf, manual, python, third_party
from tools.workspace import ROOT, ToolError, bazel_build, bazel_info, output_of, pack

_PACKAGING = ROOT / "packaging"
_PROGRAMS = {"stfd": ("daemon/stfd", 8), "stfctl": ("client/stfctl/stfctl", 1)}
_CLIENT = "client/cpp/libstfd.so.0"
_COMPILED_IN = ("cli11", "nlohmann_json", "tomlplusplus", "fmt", "cuda-nvtx-dev")
# From the checkout, to a file or into a folder under the prefix.
_FILES = {
    "client/cpp/include/stfd/*.h": "include/stfd/",
    "proto/stfd/v1/*": "share/stfd/proto/stfd/v1/",
    "examples/graphs/*": "share/stfd/examples/",
    "README.md": "share/doc/stfd/",
    "docs/*": "share/doc/stfd/docs/",
    "packaging/client/*.cmake": "lib/cmake/stfd/",
    "packaging/client/stfd.pc": "lib/pkgconfig/",
    "packaging/kubernetes/*": "share/stfd/kubernetes/",
    "packaging/monitoring/*": "share/stfd/monitoring/",
    "packaging/stfd.toml": "etc/stfd/",
    "packaging/systemd/stfd.*": "lib/systemd/system/",
    "packaging/systemd/sysusers.conf": "lib/sysusers.d/stfd.conf",
}


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _install_code(prefix: Path, built: Path) -> set[Path]:
    code = {prefix / "bin" / name: built / path for name, (path, _) in _PROGRAMS.items()}
    code[prefix / "lib/libstfd.so.0"] = built / _CLIENT
    # A process has one unwinder, and the system's will do.
    libraries = {
        library
        for library in elf.environment_libraries(list(code.values()))
        if not library.name.startswith("libgcc_s.")
    }
    # Under new names, so that a program's older libstdc++ or OpenSSL is not taken for them.
    names = {library.name: library.name.replace("lib", "libstfd-", 1) for library in libraries}
    code |= {prefix / "lib/stfd" / names[library.name]: library for library in libraries}
    elf.install_all(code, prefix / "lib/stfd", names)
    (prefix / "lib/libstfd.so").symlink_to("libstfd.so.0")
    return libraries


def _install_manuals(prefix: Path, built: Path, version: str) -> None:
    for name, (path, section) in _PROGRAMS.items():
        tree = manual.command_tree(built / path)
        template = (_PACKAGING / f"man/{name}.{section}.in").read_text()
        page = manual.page(template.replace("@VERSION@", version), tree)
        _write(prefix / f"share/man/man{section}/{name}.{section}", page)
        _write(prefix / "share/bash-completion/completions" / name, manual.bash_completion(tree))
        _write(
            prefix / f"share/fish/vendor_completions.d/{name}.fish", manual.fish_completion(tree)
        )


def _lay_out(prefix: Path, built: Path, version: str) -> None:
    for pattern, target in _FILES.items():
        for source in ROOT.glob(pattern):
            path = prefix / target / source.name if target.endswith("/") else prefix / target
            _write(path, source.read_text().replace("@VERSION@", version))
    libraries = _install_code(prefix, built)
    _install_manuals(prefix, built, version)
    third_party.install_headers(prefix)
    packages = (*third_party.HEADER_PACKAGES, *_COMPILED_IN)
    if lacking := third_party.install_licences(prefix, packages, libraries):
        print(
            f"package: only the licence's name is known for {', '.join(lacking)}", file=sys.stderr
        )


def _build_deb(prefix: Path, version: str, output: Path) -> Path:
    """It takes the prefix apart."""
    root = prefix.parent / "deb"
    root.mkdir()
    (prefix / "etc").rename(root / "etc")
    prefix.rename(root / "usr")
    output_of("gzip", "-9n", *root.glob("usr/share/man/*/*"))
    kibibytes = sum(path.lstat().st_size for path in root.rglob("*")) // 1024
    for source in (_PACKAGING / "debian").iterdir():
        text = source.read_text().replace("@VERSION@", version)
        _write(root / "DEBIAN" / source.name, text.replace("@KIBIBYTES@", str(kibibytes)))
        (root / "DEBIAN" / source.name).chmod(0o755 if text.startswith("#!") else 0o644)
    output_of("chmod", "-R", "u+w,a+rX,go-w", root)
    deb = output / f"stfd_{version}_amd64.deb"
    output_of("dpkg-deb", "--root-owner-group", "-Zxz", "-z2", "--build", root, deb)
    return deb


def build(output: Path) -> list[Path]:
    """The archive and the .deb."""
    if not shutil.which("dpkg-deb"):
        raise ToolError("dpkg-deb is not installed; it is in the package dpkg")
    bazel_build(["//:programs", "//client/cpp:libstfd.so.0"])
    built = Path(bazel_info()["bazel-bin"])
    version = output_of(built / "daemon/stfd", "--version").split()[-1]
    archive = output / f"stfd-{version}-linux-x86_64.tar.xz"
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, f"stfd-{version}")
        _lay_out(prefix, built, version)
        pack(prefix, archive)
        return [archive, _build_deb(prefix, version, output)]


def main() -> None:
    argparse.ArgumentParser(prog="./dev package", description=__doc__).parse_args()
    for file in build(ROOT / "dist"):
        print(f"{file.relative_to(ROOT)}: {file.stat().st_size / 2**20:.1f} MiB", flush=True)
    python.build_wheel()


if __name__ == "__main__":
    try:
        main()
    except ToolError as error:
        sys.exit(f"package: {error}")
