import json
import os
import re
import subprocess

import pytest
import stfd
from daemons import eventually
from graphs import overdue, too_long
from services import STFCTL, STFD, as_user, chain, run, tool


def test_clients_and_top_show_who_is_busy(start):
    service = start()
    with service.connect(name="idle"), service.connect(name="busy") as c:
        step = c.prepare(chain(c.zeros(4), 1))
        step.launch().wait()
        rows = {row["name"]: row for row in service.ask("clients")["clients"]}
        assert rows.keys() == {"idle", "busy"}
        assert (rows["busy"]["client"], rows["busy"]["pid"]) == (c.id, os.getpid())
        assert re.search(r"busy +normal", service.ctl("clients"))
        command = [STFCTL, "--socket", service.socket, "top", "-n", "2", "--interval", "200ms"]
        with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as top:
            while top.poll() is None:
                step.launch().wait()
            _, frame = map(json.loads, top.stdout)
        busy, idle = frame["clients"]
        assert (busy["name"], busy["hit_rate"]) == ("busy", 1)
        assert busy["launches_per_second"] > 0 == idle["launches_per_second"]
        assert "0 launches/s" in service.ctl("top", "-n", "1", "--interval", "10ms")


def test_cancel_takes_what_waits_and_the_session_goes_on(start):
    service = start()
    with service.connect() as owner, service.connect(name="stuck") as c:
        fence = owner.create_fence()
        never, x = c.open_fence(fence.token).at(1), c.zeros(4)
        step = c.prepare(chain(x, 1))
        futures = [step.launch(waits=never), step.launch(), step.launch()]
        eventually(lambda: " 3 " in service.ctl("clients").split("stuck")[1])
        assert "several clients" in service.ctl("cancel", os.getpid(), status=1)
        assert service.ask("cancel", c.id, "--sequence", 2)["cancelled"] == 1
        assert service.ask("cancel", "stuck")["cancelled"] == 2
        assert all(isinstance(future.exception(), stfd.CancelledError) for future in futures)
        step.launch().wait()
        assert x.numpy().tolist() == [1] * 4


def test_cancel_ends_a_running_loop_only_if_asked(start):
    service = start()
    with service.connect() as c:
        future = c.submit(overdue(c.zeros(4)), too_long(c))
        eventually(lambda: service.engine()["running"])
        assert service.ask("cancel", c.id)["left_running"] == 1
        assert service.ask("cancel", c.id, "--running")["ending"] == 1
        assert isinstance(future.exception(), stfd.DeadlineExceededError)


def test_cancel_replaces_the_engine_for_a_kernel_that_goes_on(start):
    service = start()
    with service.connect() as c:
        kept, g = c.array([7.0]), stfd.Graph("long")
        # Seconds on either back end, so that it outlasts two calls of stfctl on a busy machine.
        source = {
            "host": "for (volatile long k = 0; k < 3000000000; k = k + 1) {}",
            "cuda": "for (long long start = clock64(); clock64() - start < 10000000000;) x += 1;",
        }
        g.map(source[c.backend], x=stfd.rw(c.zeros(1)))
        future = c.submit(g)
        eventually(lambda: service.engine()["running"])
        assert service.ask("cancel", c.id, "--running")["ending"] == 1
        assert isinstance(future.exception(), stfd.DeadlineExceededError)
        assert kept.item() == 7
        assert service.engine()["restarts"] == 1


def verdicts(text):
    return {check["name"]: check for check in json.loads(text)["checks"]}


def test_doctor_finds_a_sound_daemon_sound(start, backend):
    checks = verdicts(start().ctl("doctor", "--json"))
    wanted = ["socket", "rights", "devices", "state folder", "round trip", "source text"]
    for name in wanted + ["driver", "NVRTC", "CUDA IPC"] * (backend == "cuda"):
        assert checks[name]["verdict"] == "ok", checks[name]


def test_doctor_says_how_to_mend_each_trouble(start, folder):
    def remedy(text, name):
        check = verdicts(text)[name]
        assert check["verdict"] == "failed"
        return check["finding"] + check["remedy"]

    absent = run(STFCTL, "--socket", folder / "stfd.sock", "doctor", "--json", status=1)
    assert "systemctl enable --now" in remedy(absent, "socket")
    service = start("--host-compiler", "/no/c++", backend="host")
    assert "install g++" in remedy(service.ctl("doctor", "--json", status=1), "host compiler")
    service.ctl("drain")
    assert "drain --undo" in remedy(service.ctl("doctor", "--json", status=1), "new clients")
    service.stop(9)
    assert "no daemon listens" in remedy(service.ctl("doctor", "--json", status=1), "socket")


def test_doctor_names_the_group_that_a_user_lacks(start, root):
    assert "usermod -aG root" in start().ctl("doctor", before=as_user(12345), status=1)


def test_an_old_driver_is_named_with_what_to_install(folder):
    (folder / "old.c").write_text("int cuDriverGetVersion(int* v) { *v = 12040; return 0; }")
    run(tool("cc"), "-shared", "-o", folder / "libcuda.so.1", folder / "old.c")
    options = {"env": os.environ | {"LD_LIBRARY_PATH": str(folder)}, "status": 1}
    refusal = run(STFD, "--socket", folder / "s", "--backend", "cuda", **options)
    assert "too old: it is for CUDA 12.4; install driver 580 or later" in refusal
    assert "too old: for CUDA 12.4" in run(STFCTL, "--socket", folder / "s", "doctor", **options)


@pytest.mark.parametrize(
    ("words", "status"),
    [(["status"], 3), (["stats"], 2), (["cache"], 2), (["top", "--interval", "x"], 2)],
)
def test_the_exit_status_tells_the_kind_of_trouble(folder, words, status):
    assert run(STFCTL, "--socket", folder / "none", *words, status=status)
