import inspect
import json
import os
import re

import pytest
import stfd
from daemons import eventually
from services import as_user, chain


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def entry_of(service, nodes):
    (entry,) = (e for e in service.ask("cache", "list")["entries"] if e["nodes"] == nodes)
    return entry


def miss_at(service, line):
    (miss,) = service.ask("cache", "explain", f"test_cache_commands.py:{line}")["misses"]
    return miss


def test_entries_are_listed_shown_and_drawn(start):
    service = start()
    with service.connect(name="alice") as c:
        x = c.zeros(4)
        for length, times in ((1, 2), (2, 5), (3, 1)):
            for _ in range(times):
                line = next_line()
                c.submit(chain(x, length, f"chain\x1b[2J{length}")).wait()

    def nodes(*flags):
        return [entry["nodes"] for entry in service.ask("cache", "list", *flags)["entries"]]

    assert nodes() == [2, 1, 3]
    assert nodes("--sort", "size") == nodes("--sort", "recent") == [3, 2, 1]
    assert nodes("--limit", "1") == [2]
    entry = entry_of(service, 2)
    assert entry["counters"]["hits"] + entry["counters"]["updates"] == 4
    assert entry["origin"]["client_name"] == "alice"
    assert entry["origin"]["call_site"]["line"] == line
    assert service.ask("cache", "show", entry["id"][:8])["entries"][0]["id"] == entry["id"]
    shown, dot = service.ctl("cache", "show", entry["id"]), service.ctl("graph", entry["id"][:8])
    assert "2 nodes, 1 edges" in shown
    assert dot.startswith("digraph") and "n0 -> n1" in dot
    assert "\x1b" not in shown + dot + service.ctl("cache", "list") + service.ctl("trace")
    assert "give more digits" in service.ctl("cache", "show", "", status=1)
    for wrong in ("z", "0" * 16):
        for command in (("cache", "show"), ("cache", "pin"), ("cache", "unpin"), ("graph",)):
            assert "there is no entry" in service.ctl(*command, wrong, status=1)


def test_statistics_go_by_user_and_by_the_last_minute(start):
    service = start()
    with service.connect() as c:
        step = c.prepare(chain(c.zeros(4), 1))
        for _ in range(3):
            step.launch().wait()
    stats = service.ask("cache", "stats")
    assert stats["by_user"][0]["uid"] == os.geteuid()
    for rows in ("by_device", "by_user", "by_client", "by_call_site"):
        assert stats[rows][0]["last_minute"]["hits"] == stats[rows][0]["counters"]["hits"] == 2
    table = service.ctl("cache", "stats", "--by", "user", "--last-minute")
    assert "USER" in table and "CALL SITE" not in table and "66.7%" in table


def test_counters_lose_nothing_with_their_engine(start):
    service = start()
    with service.connect() as c:
        step, engine = c.prepare(chain(c.zeros(4), 1)), service.engine()["pid"]
        for _ in range(50):
            step.launch().wait()
        os.kill(engine, 9)
        assert step.launch().wait().reason == "engine_restarted"
    stats = service.ask("cache", "stats")
    assert (stats["hits"], stats["instantiations"]) == (49, 2)
    assert re.search("LOST WHEN.*\n.*signal 9", service.ctl("cache", "explain"))


def test_an_operators_pin_outlives_flushes_engines_and_the_daemon(start):
    def launch(service):
        with service.connect() as c:
            c.submit(chain(c.zeros(4), 1)).wait()
        return entry_of(service, 1)

    service = start()
    entry = launch(service)["id"]
    assert service.ask("cache", "pin", entry[:6])["id"] == entry
    assert service.ask("cache", "flush")["pinned_entries_kept"] == 1
    service.kill_engine()
    assert launch(service)["pinned"]
    service.stop()
    service = start()
    assert launch(service)["pinned"]
    service.ctl("cache", "unpin", entry)
    assert service.ask("cache", "flush")["executables"] == 1
    service.stop()
    assert not launch(start())["pinned"]


def test_a_miss_names_who_evicted_its_entry_and_thrashing_is_ranked(start):
    service = start("--cache-size", "600KiB")
    with service.connect(name="victim") as victim, service.connect(name="bully") as bully:
        mine, theirs = victim.zeros(4), bully.zeros(4)
        for _ in range(3):
            line = next_line()
            report = victim.submit(chain(mine, 1), cache="always").wait()
            for length in range(2, 9):
                culprit = next_line()
                bully.submit(chain(theirs, length), cache="always").wait()
        assert report.reason == "evicted"
    miss = miss_at(service, line)
    assert miss["reason"] == "evicted"
    assert miss["eviction"]["cause"] == "launch"
    assert miss["eviction"]["by"]["client_name"] == "bully"
    assert miss["eviction"]["by"]["call_site"]["line"] == culprit
    waste = service.ask("cache", "explain")["waste"]
    found = {(w["kind"], w["origin"]["client_name"], w["launches"]) for w in waste}
    assert found == {("thrashing", "bully", 14), ("thrashing", "victim", 2)}
    assert waste[0]["lost_ns"] >= waste[1]["lost_ns"] > 0
    assert re.search(rf"Evicted by .*:{culprit} \(bully", service.ctl("cache", "explain"))


@pytest.mark.parametrize(("order", "cause"), [(["flush"], "flush"), (["resize", "1"], "budget")])
def test_an_operator_can_be_the_one_who_evicted(start, order, cause):
    service = start()
    with service.connect() as c:
        g = chain(c.zeros(4), 1)
        c.submit(g).wait()
        service.ctl("cache", *order)
        service.ctl("cache", "resize", "1GiB")
        line = next_line()
        c.submit(g).wait()
    assert miss_at(service, line)["eviction"] | {"age_ns": 0} == {
        "cause": cause,
        "by": None,
        "age_ns": 0,
    }


def two_maps(c, text="y += x;", view=slice(0, 4), alias=False):
    x, y = c.zeros(8), c.zeros(8)
    g = stfd.Graph("pair")
    g.map("x += 1;", x=stfd.rw(x[:4]))
    g.map(text, x=stfd.read((x if alias else c.zeros(8))[:4]), y=stfd.rw(y[view]), label="second")
    return g


def with_temporary(c, size):
    g = stfd.Graph("temporary")
    g.fill(t := g.temp("float32", size), 1)
    g.copy(t, c.zeros(size, "float32"))
    return g


def product(c, rows):
    g = stfd.Graph("product")
    g.matmul(c.zeros((rows, 8)), c.zeros((8, 8)), c.zeros((rows, 8)))
    return g


@pytest.mark.parametrize(
    ("make", "other", "difference"),
    [
        (two_maps, {"text": "y += 2 * x;"}, r"node 1 \(second\): other code"),
        (two_maps, {"view": slice(0, 8, 2)}, r"node 1 .*strided .* here, and .*contiguous"),
        (two_maps, {"alias": True}, r"node 1 .*waits for are 1 here, and 0 there"),
        (lambda c, size=1000: with_temporary(c, size), {"size": 10**6}, "bytes for temporaries"),
        (lambda c, rows=16: product(c, rows), {"rows": 24}, "matmul of float64 .* 24.* here"),
        (lambda c, n=2: chain(c.zeros(4), n), {"n": 3}, "number of nodes is 3 here, and 2 there"),
    ],
)
def test_a_miss_names_the_first_thing_that_differs(start, make, other, difference):
    service = start()
    with service.connect() as c:
        c.submit(make(c)).wait()
        (nearest,) = service.ask("cache", "list")["entries"]
        c.submit(chain(c.zeros(4), 9)).wait()
        line = next_line()
        c.submit(make(c, **other)).wait()
    miss = miss_at(service, line)
    assert miss["reason"] == "first_seen"
    assert miss["nearest"]["id"] == nearest["id"]
    assert re.search(difference, miss["nearest"]["difference"])


def test_graphs_never_reused_and_never_cached_are_waste_and_a_hot_one_is_not(start):
    service = start()
    with service.connect() as c:
        x = c.zeros(4)
        for length in range(2, 7):
            once = next_line()
            c.submit(chain(x, length)).wait()
            uncached = next_line()
            c.submit(chain(x, 10), cache="never").wait()
            c.submit(chain(x, 1)).wait()
    waste = service.ask("cache", "explain")["waste"]
    found = {(w["kind"], w["origin"]["call_site"]["line"], w["launches"]) for w in waste}
    assert found == {("never_reused", once, 5), ("uncached", uncached, 4)}


def test_a_trace_has_each_launch_with_its_phases_inside_it(start, folder):
    service = start()
    with service.connect(name="traced") as c:
        step = c.prepare(chain(c.zeros(4), 2, "two"))
        for future in [step.launch() for _ in range(20)]:
            future.wait()
    assert service.ask("trace", "-o", folder / "trace.json")["launches"] == 20
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert "traced" in events[0]["args"]["name"]
    launches = [event for event in events if event["name"] == "two"]
    assert sorted(event["args"]["outcome"] for event in launches) == ["hit"] * 19 + ["instantiated"]
    for name in ("queued", "building", "running"):
        phases = [event for event in events if event["name"] == name]
        assert len(phases) == 20
        for phase in phases:
            (_,) = (
                launch
                for launch in launches
                if launch["tid"] == phase["tid"]
                and launch["ts"] <= phase["ts"]
                and phase["ts"] + phase["dur"] <= launch["ts"] + launch["dur"] + 1e-6
            )
    assert json.loads(service.ctl("trace", "--duration", "50ms"))["traceEvents"] == []


def test_others_see_no_labels_and_only_operators_see_all_users(start, root, folder):
    service = start("--socket-mode", "666", "--trust-domain", "0,12345", "--operator-group", "777")
    with service.connect(name="roots") as c:
        g = stfd.Graph("secret")
        g.map("x += 1;", x=stfd.rw(c.zeros(4)), label="hidden")
        c.submit(g).wait()
        eventually(lambda: service.ask("cache", "list")["entries"])
        entry = entry_of(service, 1)["id"]

        def seen_by(*identity):
            commands = [["cache", "list"], ["cache", "explain"], ["trace"], ["graph", entry]]
            user = as_user(*identity)
            return "".join(service.ctl(*words, "--json", before=user) for words in commands)

        assert all(word in seen_by(0) for word in ("secret", "hidden", "roots"))
        operator, neighbour = seen_by(23456, 777), seen_by(12345)
        assert "roots" in operator and not re.search("secret|hidden", operator)
        assert entry in neighbour and not re.search("secret|hidden|roots|test_cache", neighbour)
        assert service.ask("cache", "list", before=as_user(23456))["entries"] == []
        assert "may not pin" in service.ctl("cache", "pin", entry, before=as_user(12345), status=1)
        assert "no client" in service.ctl("cancel", c.id, before=as_user(12345), status=1)


def test_an_entry_keeps_no_more_labels_than_its_nodes_pay_for(start):
    service = start()
    with service.connect() as c:
        g = chain(c.zeros(4), 1, "named")
        for _ in range(100):
            g.fill(c.zeros(0), 0, label="idle")
        g.fill(c.zeros(4), 0, label="labelled")
        assert "labelled" in c.draw(g)
        c.submit(g).wait()
    entry = entry_of(service, 2)
    assert entry["graph"] == "named"
    assert "labelled" not in service.ctl("graph", entry["id"])
