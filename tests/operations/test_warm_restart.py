import os
import random
import shutil
import signal
import threading
from pathlib import Path

import pytest
import stfd
from daemons import eventually
from services import in_namespaces

HOT = 8


def add(c, number, times=1, **options):
    """A program with code of its own."""
    x, g = c.zeros(4), stfd.Graph("add")
    g.map(f"x += {number};", x=stfd.rw(x))
    for _ in range(times):
        c.submit(g, **options)
    assert x.numpy().tolist() == [number * times] * 4


def kept(service, kind="*"):
    return sorted(service.state.glob(f"{kind}-programs/{os.geteuid()}/*"))


def warmed(service):
    eventually(lambda: service.ask("status")["programs_warming"] == 0, seconds=60)
    return service


def compiles(service, work):
    before = service.ask("status")["compilations"]
    with service.connect() as c:
        work(c)
    return service.ask("status")["compilations"] - before


def upgrade(service):
    """Another release or compiler finds none of the compiled code."""
    service.stop()
    shutil.rmtree(service.state / "modules")


def test_after_a_restart_nothing_compiles(start):
    service = start()
    assert compiles(service, lambda c: add(c, 1, HOT)) == 1
    service.stop(signal.SIGKILL)
    service = warmed(start())
    compiles(service, lambda c: add(c, 1))
    assert service.ask("status")["compilations"] == 0


def test_after_an_upgrade_hot_and_pinned_programs_are_compiled_before_they_are_asked_for(start):
    service = start()
    with service.connect() as c:
        add(c, 1)
        service.ctl("cache", "pin", service.ask("cache", "list")["entries"][0]["id"])
        add(c, 2, cache="pin")
        add(c, 3, HOT, cache="never")
        add(c, 4, HOT - 1)
    eventually(lambda: (len(kept(service, "pinned")), len(kept(service, "hot"))) == (2, 1))
    upgrade(service)
    service = warmed(start())
    assert service.ask("status")["engines"] == []
    assert [compiles(service, lambda c, n=n: add(c, n)) for n in (1, 2, 3, 4)] == [0, 0, 0, 1]


def test_a_hot_programs_own_kernels_are_kept_too(gpu, start):
    def work(c):
        kernel = c.compile("__global__ void one(double* x) { *x += 1; }").kernel("one")
        x, g = c.zeros(1), stfd.Graph("own")
        g.kernel(kernel, 1, 1, [stfd.rw(x)])
        for _ in range(HOT):
            c.submit(g)
        assert x.item() == HOT

    service = start()
    assert compiles(service, work) == 1
    eventually(lambda: kept(service))
    upgrade(service)
    assert compiles(warmed(start()), work) == 0


def test_a_state_folder_of_format_1_is_read(start, folder):
    """The program is add(c, 1)."""
    if os.geteuid() != 0:
        pytest.skip("the sample is root's")
    shutil.copytree(Path(__file__).parent / "state-1", folder / "state")
    for file in (folder / "state").glob("*/*/*"):
        file.chmod(0o600)
    service = warmed(start())
    assert service.ask("status")["compilations"] == 1
    assert compiles(service, lambda c: add(c, 1)) == 0
    assert service.ask("cache", "unpin", "30a21aa2b9d597a7")["entries"] == 1


def test_damage_costs_only_warmth_and_heals(start):
    service = start()
    with service.connect() as c:
        for number in range(1, 5):
            add(c, number, HOT)
        service.ctl("cache", "pin", service.ask("cache", "list")["entries"][0]["id"])
    eventually(lambda: len(kept(service)) == 5)
    upgrade(service)
    dice = random.Random(7)
    damages = [
        lambda data: data[: dice.randrange(len(data))],
        lambda data: data.replace(b"x += ", b"x -= ") + b"!",
        lambda data: data.replace(b" 1\n", b" 9\n", 1),
        lambda data: dice.randbytes(len(data)),
    ]
    for index, file in enumerate([*kept(service), *service.state.glob("pins/*/*")]):
        file.write_bytes(damages[index % len(damages)](file.read_bytes()))
    (service.state / "hot-programs/nobody").touch()
    service = warmed(start())
    assert "a kept program is damaged" in service.log()
    assert compiles(service, lambda c: [add(c, number, HOT) for number in range(1, 5)]) == 4
    eventually(lambda: all(file.read_bytes().count(b"x += ") for file in kept(service, "hot")))
    service.ask("status")
    upgrade(service)
    assert compiles(warmed(start()), lambda c: [add(c, number) for number in range(1, 5)]) == 0


def test_a_kill_among_writes_leaves_only_whole_programs(start):
    dice = random.Random(1)
    for _ in range(3):
        service = warmed(start())
        assert "damaged" not in service.log()
        c = service.connect(cache="pin")
        x, written = c.zeros(4), len(kept(service))

        def kill_at_a_write(service=service, written=written):
            while len(kept(service)) == written:
                pass
            service.process.kill()

        (killer := threading.Thread(target=kill_at_a_write)).start()
        with pytest.raises(stfd.UnavailableError, match="the daemon restarted"):
            while True:
                g = stfd.Graph("many")
                for _ in range(12):
                    g.map(f"x += {dice.randrange(2)};", x=stfd.rw(x))
                c.submit(g).wait()
        killer.join()
        service.process.wait()
    service = warmed(start())
    assert "damaged" not in service.log()
    assert not list(service.state.glob("*-programs/stfd-*"))


def test_a_full_disk_costs_only_warmth(start, folder, root):
    (folder / "state").mkdir()
    fill = 'mount -t tmpfs -o size=8k none "$0"; head -c 8k /dev/zero >"$0/filler"; exec "$@"'
    unshare = in_namespaces("mount")[:-2]
    service = start(before=[*unshare, "sh", "-c", fill, folder / "state"])
    with service.connect() as c:
        add(c, 1, HOT)
    service.ctl("cache", "pin", service.ask("cache", "list")["entries"][0]["id"])
    eventually(lambda: "a program is not kept" in service.log())
    assert "pins are not kept" in service.log()
    assert "full disk" in service.ctl("doctor")
    assert compiles(service, lambda c: add(c, 2)) == 1


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_client_is_told_of_a_restart_and_can_wait_for_the_next_daemon(start, how):
    service = start()
    c = service.connect()
    x = c.zeros(4)
    assert c.connected
    service.stop(how)
    with pytest.raises(stfd.UnavailableError, match=r"the daemon restarted.*connect again"):
        x.numpy()
    assert not c.connected
    (later := threading.Timer(0.3, start)).start()
    with service.connect(wait_for_daemon=20) as again:
        add(again, 1)
    later.join()


@pytest.mark.parametrize("flush", [False, True])
def test_a_program_that_is_no_longer_pinned_is_merely_hot(start, flush):
    service = start()
    with service.connect() as c:
        add(c, 1, cache="pin")
    eventually(lambda: kept(service, "pinned"))
    (entry,) = service.ask("cache", "list")["entries"]
    service.ctl("cache", *(["flush", "--pinned"] if flush else ["unpin", entry["id"]]))
    eventually(lambda: kept(service, "hot") and not kept(service, "pinned"))
