"""What `./dev package` makes, away from the checkout and with nothing of its environment."""

import ctypes.util
import os
import re
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from daemons import ROOT
from services import Service, run

CLEAN = {"PATH": "/usr/bin:/bin"}
AXPY_PRINTS = "instantiated hit 42 70 98"

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(consumer CXX)
find_package(stfd 0.1 REQUIRED)
add_executable(consumer main.cc)
target_link_libraries(consumer stfd::stfd)
"""


def system_tool(name):
    return shutil.which(name, path=CLEAN["PATH"]) or pytest.skip(f"{name} is not installed")


def package(pattern):
    if "STFD_TEST_PACKAGES" not in os.environ:
        pytest.skip("STFD_TEST_PACKAGES names no folder of packages")
    (file,) = Path(os.environ["STFD_TEST_PACKAGES"]).glob(pattern)
    return file


@pytest.fixture(scope="module")
def scratch():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def prefix(scratch):
    run("tar", "-xf", package("stfd-*-linux-x86_64.tar.xz"), "-C", scratch)
    (unpacked,) = scratch.glob("stfd-*")
    return unpacked.rename(scratch / "moved")


@pytest.fixture(scope="module")
def system(scratch):
    """A root folder in which dpkg has installed the package."""
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    system_tool("systemd-sysusers")
    root = scratch / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    run(*dpkg(root), "--install", package("*.deb"), env=os.environ | SBIN)
    return root


SBIN = {"PATH": "/usr/sbin:/sbin:" + CLEAN["PATH"]}


def dpkg(root):
    flags = ["--force-depends", "--force-script-chrootless", f"--log={root}/dpkg.log"]
    return [system_tool("dpkg"), f"--root={root}", *flags]


@pytest.fixture
def installed(prefix, folder, backend):
    before = ["env", "-i", f"PATH={CLEAN['PATH']}"]
    config = prefix / "etc/stfd/stfd.toml"
    service = Service(
        folder, "--config", config, backend=backend, program=prefix / "bin/stfd", before=before
    )
    yield service
    assert service.stop() == 0


def test_it_loads_nothing_from_where_it_was_built(prefix):
    for program in ("bin/stfd", "bin/stfctl", "lib/libstfd.so"):
        loaded = re.findall(r"=> (\S+)", run("ldd", prefix / program, env=CLEAN))
        others = {Path(path).name for path in loaded if not path.startswith(str(prefix))}
        assert {name.split(".")[0] for name in others} <= {
            *("libc", "libm", "libdl", "librt", "libpthread", "libresolv", "libgcc_s")
        }


def test_its_daemon_runs_a_graph(installed, prefix, folder):
    np.save(folder / "x.npy", np.arange(3.0) ** 2)
    stfctl = [prefix / "bin/stfctl", "--socket", installed.socket]
    graph = prefix / "share/stfd/examples/differences.json"
    run(*stfctl, "run", graph, "-i", "x=x.npy", "-o", "d=d.npy", env=CLEAN, cwd=folder)
    assert np.load(folder / "d.npy").tolist() == [1, 3]
    assert "headers" not in run(*stfctl, "doctor", env=CLEAN)


def consumer_in(folder):
    """The first example, and an error that has to cross the library's border."""
    check = """
        try {
          stfd::Client({.socket = "/no/such/socket"});
          return 1;
        } catch (const stfd::Error&) {}
    """
    source = (ROOT / "examples/axpy.cc").read_text()
    (folder / "main.cc").write_text(
        source.replace("  stfd::Client client;", check + "stfd::Client client;")
    )
    assert "/no/such" in (folder / "main.cc").read_text()


def test_cmake_and_the_systems_compiler_link_the_client(installed, prefix, folder):
    consumer_in(folder)
    (folder / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    cmake = system_tool("cmake")
    run(cmake, "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}", env=CLEAN)
    run(cmake, "--build", folder / "build", env=CLEAN)
    assert AXPY_PRINTS in run(folder / "build/consumer", env={"STFD_SOCKET": str(installed.socket)})


def test_pkg_config_does_too(installed, prefix, folder):
    consumer_in(folder)
    variables = CLEAN | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run(system_tool("pkg-config"), "--cflags", "--libs", "stfd", env=variables).split()
    run(system_tool("c++"), "-std=c++20", "main.cc", *flags, env=CLEAN, cwd=folder)
    assert AXPY_PRINTS in run(folder / "a.out", env={"STFD_SOCKET": str(installed.socket)})


def test_the_client_works_beside_the_nghttp2_that_libcurl_brings(installed, prefix, folder):
    if not ctypes.util.find_library("nghttp2"):
        pytest.skip("the system has no nghttp2")
    consumer_in(folder)
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    flags += ["-Wl,--no-as-needed", "-l:libnghttp2.so.14", "-lstfd"]
    run(system_tool("c++"), "-std=c++20", "main.cc", *flags, env=CLEAN, cwd=folder)
    assert AXPY_PRINTS in run(folder / "a.out", env={"STFD_SOCKET": str(installed.socket)})


def test_it_has_its_headers_protocol_and_licences(prefix):
    for path in ("include/cub/version.cuh", "proto/stfd/v1/service.proto", "proto/stfd/v1/ring.h"):
        assert (prefix / "share/stfd" / path).is_file()
    licences = prefix / "share/stfd/licenses"
    listed = {line.split()[0] for line in (licences / "INDEX").read_text().splitlines()}
    assert {"cccl", "libgrpc", "libprotobuf", "spdlog", "prometheus-cpp", "libstdcxx"} <= listed


def test_manual_pages_render_cleanly_and_name_every_flag(prefix):
    for name, page, more in [
        ("stfd", "man8/stfd.8", ["SIGHUP"]),
        ("stfctl", "man1/stfctl.1", ["stfctl cache explain", "--last-minute"]),
    ]:
        command = [system_tool("groff"), "-man", "-Tascii", "-P-cbou", "-rHY=0", "-ww"]
        assert run("sh", "-c", '"$@" -z 2>&1', "sh", *command, prefix / "share/man" / page) == ""
        text = run(*command, prefix / "share/man" / page)
        flags = re.findall(r"--[a-z-]+", run(prefix / "bin" / name, "--help"))
        assert all(word in text for word in flags + more)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("stfctl c", "cache cancel clients"),
        ("stfctl --json cache s", "show stats"),
        ("stfctl cache stats --l", "--last-minute"),
        ("stfctl cache list --sort r", "recent"),
        ("stfd --backend c", "cuda"),
        ("stfd --cache-", "--cache-policy --cache-size"),
    ],
)
def test_bash_completes(prefix, line, offered):
    name = line.split()[0]
    script = f"""
        source {prefix}/share/bash-completion/completions/{name}
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}
        _{name}; echo "${{COMPREPLY[@]}}"
    """
    assert sorted(run("bash", "-c", script).split()) == offered.split()


def test_the_units_verify_and_are_hardened(system):
    analyze = system_tool("systemd-analyze")
    shutil.copytree("/lib/systemd/system", system / "lib/systemd/system", symlinks=True)
    (system / "bin").mkdir()
    shutil.copy(system_tool("kill"), system / "bin/kill")
    units = [system / "usr/lib/systemd/system" / name for name in ("stfd.service", "stfd.socket")]
    verify = [analyze, "verify", f"--root={system}", "--man=no", *units]
    assert run("sh", "-c", '"$@" 2>&1', "sh", *verify) == ""
    run(analyze, "security", "--offline=true", "--threshold=30", units[0])


def test_the_deb_makes_its_user_and_a_purge_leaves_nothing(system):
    assert re.search("^stfd:", (system / "etc/passwd").read_text(), re.M)
    assert re.search("^stfd:", (system / "etc/group").read_text(), re.M)
    run(system / "usr/bin/stfd", "--check-config", system / "etc/stfd/stfd.toml", env=CLEAN)
    (system / "var/lib/stfd").mkdir()
    run(*dpkg(system), "--purge", "stfd", env=os.environ | SBIN)
    assert not list(system.rglob("*stfd*"))


def test_the_daemon_has_code_for_ampere_and_hopper_and_ptx_for_later_cards():
    image = ROOT / "bazel-bin/daemon/device/cuda/builtins.fatbin"
    if not image.exists():
        pytest.skip("it needs a checkout")
    data, at, found = image.read_bytes(), 16, set()
    while at < len(data):
        kind, header_bytes, size, architecture = struct.unpack_from("<H2xIQ12xI", data, at)
        found.add(("ptx" if kind == 1 else "cubin", architecture))
        at += header_bytes + size
    assert {("cubin", 80), ("cubin", 90), ("ptx", 90)} <= found
