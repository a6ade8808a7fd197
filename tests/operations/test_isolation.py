"""Daemon and clients that share only the socket's folder, as under systemd and Kubernetes."""

import json
import os
import shutil
import sys

import confine
import numpy as np
import pytest
import stfd
from services import STFCTL, STFD, as_user, in_namespaces, run

DAEMON, CLIENT = 9464, 10001

# Keeps of /tmp only the folder $1 and what runs from there.
PRIVATE_TMP = """
set -e; shared=$1 programs=$2; shift 2
mount -t tmpfs none /mnt; mkdir /mnt/shared /mnt/programs
mount --bind "$shared" /mnt/shared; mount --rbind "$programs" /mnt/programs
mount -t tmpfs none /tmp; mount -t tmpfs none /dev/shm
mkdir -p "$shared" "$programs"
mount --bind /mnt/shared "$shared"; mount --rbind /mnt/programs "$programs"
exec "$@"
"""


def confined():
    if not confine.NUMBERS.exists() or not (
        shutil.which("systemd-analyze") or "STFD_TEST_SYSTEM_CALLS" in os.environ
    ):
        pytest.skip("the unit's system calls are not known")
    return [sys.executable, confine.__file__]


def apart(folder, *kinds):
    programs = os.path.commonpath([STFD, STFCTL])
    return [*in_namespaces("mount", *kinds), "sh", "-c", PRIVATE_TMP, "sh", folder, programs]


def passed(text):
    return {check["name"] for check in json.loads(text)["checks"] if check["verdict"] == "ok"}


def test_a_client_in_namespaces_of_its_own_has_the_ring_and_shared_memory(
    start, folder, root, backend
):
    service = start()
    pod = apart(folder, "pid", "net", "ipc", "uts", "mount-proc")
    assert run(*pod, "sh", "-c", "echo $$") == "1\n"
    found = passed(service.ctl("doctor", "--json", before=pod))
    assert {"round trip", "source text", *["CUDA IPC"] * (backend == "cuda")} <= found


@pytest.mark.parametrize("sandbox", ["auto", "seccomp"])
def test_the_units_system_calls_are_enough_to_compile_and_to_call_libraries(start, sandbox):
    assert "not permitted" in run(*confined(), "chroot", "/", "true", status=125)
    service = start("--compiler-sandbox", sandbox, before=confined())
    assert {"round trip", "source text"} <= passed(service.ctl("doctor", "--json"))
    with service.connect() as c:
        a, square, g = c.array(2 * np.eye(8)), c.zeros((8, 8)), stfd.Graph("library")
        g.matmul(a, a, square)
        g.potrf(square)
        g.map("x += 1;", x=stfd.rw(square), place="host")
        c.submit(g)
        assert square.numpy().diagonal().tolist() == [3] * 8


def test_two_unprivileged_users_with_a_private_tmp_each_share_gpu_memory(gpu, start, folder, root):
    shutil.chown(folder, DAEMON, DAEMON)
    unforked = [word for word in apart(folder) if word not in ("--fork", "--kill-child")]
    service = start(before=[*unforked, *as_user(DAEMON), *confined()])
    client = [*apart(folder, "pid", "net", "ipc", "mount-proc"), *as_user(CLIENT, DAEMON)]
    found = passed(service.ctl("doctor", "--json", before=client))
    assert {"NVRTC", "state folder", "round trip", "source text", "CUDA IPC"} <= found
    status = service.ask("status")
    assert service.socket.stat().st_uid == DAEMON
    assert [engine["uid"] for engine in status["engines"]] == [CLIENT]
