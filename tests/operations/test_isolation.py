"""Daemon and clients that share only the socket's folder, as under systemd and Kubernetes."""

import json
import os
import shutil
import sys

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

# As MemoryDenyWriteExecute= has it, on the kernels that can.
DENY_WRITE_EXECUTE = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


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


def test_two_unprivileged_users_with_a_private_tmp_each_share_gpu_memory(gpu, start, folder, root):
    shutil.chown(folder, DAEMON, DAEMON)
    unforked = [word for word in apart(folder) if word not in ("--fork", "--kill-child")]
    service = start(before=[*unforked, sys.executable, "-c", DENY_WRITE_EXECUTE, *as_user(DAEMON)])
    client = [*apart(folder, "pid", "net", "ipc", "mount-proc"), *as_user(CLIENT, DAEMON)]
    found = passed(service.ctl("doctor", "--json", before=client))
    assert {"NVRTC", "state folder", "round trip", "source text", "CUDA IPC"} <= found
    status = service.ask("status")
    assert os.stat(f"/proc/{status['pid']}").st_uid in (DAEMON, 0)
    assert service.socket.stat().st_uid == DAEMON
    assert [engine["uid"] for engine in status["engines"]] == [CLIENT]
