import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import eventually
from graphs import Gate, doubled, increment, out_of_bounds, overdue, scale, too_long
from numpy.testing import assert_array_equal

import stfd


@pytest.mark.parametrize("count", [0, 3, 1_500_000])
def test_numpy_in_and_out(either, count):
    x = np.arange(count, dtype=np.float32)
    (y,) = either.prepare(doubled()).launch({"x": x}, fetch="y").wait().outputs
    assert_array_equal(y, 2 * x)


def test_numpy_is_copied_as_the_launch_is_made(either):
    step, x = either.prepare(doubled()), np.zeros(3)
    futures = []
    for value in range(300):
        x[:] = value
        futures.append(step.launch({"x": x[::-1]}, fetch=["y"]))
    assert [future.wait().outputs[0][0] for future in futures] == list(range(0, 600, 2))


def test_fetching_takes_the_values_of_that_launch(either):
    x, start = either.array([1.0, 2.0]), np.array([1.0])
    step = either.prepare(scale(), {"v": x})
    first, second = step.launch(fetch="v"), step.launch(fetch=[x[::-1], x[0]])
    assert_array_equal(first.wait().outputs[0], [2, 4])
    assert [a.tolist() for a in second.wait().outputs] == [[8, 4], 4]
    assert step.launch({"v": start}, fetch="v").wait().outputs[0] == 2 and start[0] == 1


def test_a_request_with_numpy_arrays_is_one_command(c):
    step = c.prepare(doubled())
    step.launch({"x": [1]}, fetch="y").wait()
    tags, sequence = c._connection._next_tag, c._connection._next_sequence
    assert step.launch({"x": [4]}, fetch="y").wait().outputs[0] == 8
    assert (c._connection._next_tag, c._connection._next_sequence) == (tags, sequence + 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bindings": {"w": 1}}, "no slot 'w'; it has 'n', 'v', 'a'"),
        ({"bindings": {"v": np.ones(2)}}, "only copied in"),
        ({"bindings": {"v": None}}, "slot 'v'.*NoneType"),
        ({"bindings": {"a": np.ones(2)}}, "takes a number"),
        ({"fetch": "v"}, "does not follow"),
        ({"fetch": "a"}, "no array to fetch"),
        ({"cache": "sometimes"}, "'auto', 'always'"),
        ({"cache": False}, "'auto', 'always'"),
        ({"bindings": [1]}, "a dict"),
        ({"fetch": {"v"}}, "no slot"),
        ({"fetch": "v", "bindings": {"n": float("inf")}}, "does not follow"),
        ({"deadline": -1}, "positive"),
        ({"deadline": float("nan")}, "positive"),
        ({"waits": [3]}, "fence.at"),
        ({"stream": "default"}, "no CUDA stream"),
        ({}, "not bound"),
    ],
)
def test_mistakes_in_launching_are_named(either, options, words):
    step = either.prepare(scale())
    with pytest.raises(stfd.InvalidArgumentError, match=words):
        step.launch(**options).wait()
    step.launch({"v": either.zeros(1)}).wait()


def test_limits_come_with_their_figures(either):
    with pytest.raises(stfd.LimitExceededError) as raised:
        either.submit(increment(either.zeros(1)), deadline=1e6).wait()
    assert raised.value.limit.size == 10**15


def test_many_launches_wrap_the_ring_and_stay_in_order(either):
    x = either.array([1], "uint32")
    g = stfd.Graph()
    g.map("x = 3 * x + k;", x=stfd.rw(x), k=g.param("k", "uint32"))
    step, expected = either.prepare(g), 1
    for k in range(6000 if either.uses_ring else 600):
        step.launch({"k": k})
        expected = (3 * expected + k) % 2**32
    assert x.item() == expected


def test_an_error_that_was_dropped_is_raised_once_by_the_next_call(either):
    x = either.zeros(4)
    step = either.prepare(increment(x))
    futures = [either.submit(overdue(x), too_long(either), deadline=0.02), step.launch()]
    eventually(futures[1].done)
    futures.reverse()
    futures.clear()
    with pytest.raises(stfd.DeadlineExceededError, match=r"an earlier launch failed.*and 1 more"):
        x.numpy()
    with pytest.raises(stfd.UndefinedInputError):
        x.numpy()
    x.mark_defined()
    assert x[0].item() < too_long(either)["rounds"]


def test_a_result_that_rests_on_a_dropped_failure_is_no_success(either):
    step, y = either.prepare(doubled()), either.zeros(4, "float32")
    for _ in range(20):
        with pytest.raises(stfd.InvalidArgumentError, match="an earlier launch failed"):
            step.launch({"x": y[:3], "y": y})
            step.launch({"x": y}, fetch="y").wait()


def test_closing_raises_what_nobody_has_seen(daemon):
    with pytest.raises(stfd.OutOfBoundsError), stfd.connect(daemon.socket) as c:
        c.submit(out_of_bounds(c.zeros(1)))


def test_a_failed_launch_spoils_no_later_numpy_input(c):
    step = c.prepare(overdue(None), {"rounds": 1})
    failed = step.launch({"x": [0] * 4, **too_long(c)}, fetch="x", deadline=0.02)
    assert isinstance(failed.exception(), stfd.DeadlineExceededError)
    del failed
    gc.collect()
    assert [step.launch({"x": [k] * 4}, fetch="x").wait().outputs[0][0] for k in (1, 2)] == [2, 3]


def test_timeouts_and_cancelling(either, daemon):
    x = either.zeros(1)
    with Gate(daemon, either) as gate:
        held = either.submit(increment(x), waits=gate.point)
        with pytest.raises(TimeoutError):
            held.wait(0.01)
        assert held.cancel()
        assert isinstance(held.exception(), stfd.CancelledError)
        later = either.submit(increment(x), waits=[gate.point])
    later.wait()
    assert not later.cancel() and x.item() == 1


def test_threads_share_a_client(either):
    step = either.prepare(doubled())

    def work(thread):
        futures = (step.launch({"x": [thread, k]}, fetch="y") for k in range(100))
        return [future.wait().outputs[0].tolist() for future in futures]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(6)))
    assert results == [[[2 * thread, 2 * k] for k in range(100)] for thread in range(6)]


def test_futures_can_be_awaited_while_the_loop_goes_on(either, daemon):
    async def main():
        with Gate(daemon, either) as gate:
            held = either.submit(doubled(), {"x": [4]}, fetch="y", waits=gate.point)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(held, 0.05)
            asyncio.get_running_loop().call_later(0.01, gate.open)
            assert (await held).outputs[0] == 8
        with pytest.raises(stfd.OutOfBoundsError):
            await either.submit(out_of_bounds(either.zeros(1)))

    asyncio.run(main())


def test_callbacks_run_once_and_their_exceptions_surface(either):
    seen, x = [], either.zeros(1)
    for _ in range(20):
        future = either.submit(increment(x))
        future.add_done_callback(lambda f: seen.append((f.wait().nodes, threading.get_ident())))
    eventually(lambda: len(seen) == 20)
    assert all(nodes == 1 and thread != threading.get_ident() for nodes, thread in seen)
    future.add_done_callback(lambda _: sys.exit())
    with pytest.raises(stfd.InternalError, match="a callback raised: SystemExit"):
        either.close()


def test_cache_policies_predicates_and_call_sites(daemon):
    asked = []
    with stfd.connect(daemon.socket, cache=lambda info: asked.append(info) or len(asked) > 1) as c:
        g = increment(c.zeros(1))
        outcomes = [c.submit(g).wait().cache for _ in range(3)]
        assert outcomes[0] == "bypassed" and outcomes[2] == "hit"
        assert c.prepare(g).launch(cache=lambda _: "never").wait().reason == "policy"
        assert asked[0][:3] == ("increment", 1, __file__)
        sites = [row["call_site"] for row in daemon.ask("cache", "stats")["by_call_site"]]
        assert {(site["file"], site["line"]) for site in sites} >= {
            (__file__, asked[0].line),
            (__file__, asked[0].line + 2),
        }


def test_sharing_sealing_and_fences(c, daemon):
    with stfd.connect(daemon.socket) as other:
        mine = c.named("weights", 3, wait_for_seal=True)
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(other.named, "weights", 3, wait_for_seal=True)
            mine.write([1, 2, 3])
            mine.seal()
            theirs = waiting.result()
        assert (mine.created, theirs.created, theirs.sealed) == (True, False, True)
        assert_array_equal(theirs, [1, 2, 3])
        with pytest.raises(stfd.PermissionDeniedError):
            theirs.write(0)
        with pytest.raises(stfd.InvalidArgumentError, match="another client"):
            other.submit(increment(mine))
        c.drop_named("weights")

        x, fence = c.host_array(np.zeros((2, 2), np.int32)), c.create_fence()
        opened, ready = other.open(x.share(), (2, 2), "int32"), other.open_fence(fence.token)
        second = other.submit(increment(opened), waits=ready.at(1), fetch=opened)
        c.submit(increment(x), signals=fence.at(1))
        assert_array_equal(second.wait().outputs[0], [[2, 2], [2, 2]])
        earlier = x.mapped
        x.seal()
        assert not x.mapped.flags.writeable and not earlier.flags.writeable
        fence.release()
        with pytest.raises(stfd.FenceBrokenError):
            other.wait(ready.at(2)).wait()


def test_several_launches_at_once_keep_their_order_and_their_own_outcomes(either):
    x, graph = either.array([0.0]), stfd.Graph()
    graph.map("x = x == a ? a + 1 : -1;", x=stfd.rw(x), a=graph.param("a", "float64"))
    step, other, y = either.prepare(graph), either.prepare(doubled()), either.zeros(3, "float32")
    launches = [(step, {"a": float(a)}) for a in range(700)]
    launches[300:300] = [step, (other, {"x": np.ones(3, np.float32), "y": y})]
    futures = either.launch_all(launches)
    with pytest.raises(stfd.InvalidArgumentError, match="not bound"):
        futures[300].wait()
    assert len(futures) == 702 and futures[-1].wait().nodes == 1
    for wrong in ((step, {"b": 1}), "step"):
        with pytest.raises(stfd.InvalidArgumentError):
            either.launch_all([(step, {"a": 0.0}), wrong])
    assert x.numpy()[0] == 700 and y.numpy().tolist() == [2, 2, 2]


def test_the_report_counts_fused_and_pruned_tasks(either):
    x, graph = either.array([0.0]), stfd.Graph()
    graph.fill(graph.temp("int32", 3), 1)
    graph.map("x += 1;", x=stfd.rw(x))
    graph.map("x *= 0.5;", x=stfd.rw(x))
    step = either.prepare(graph)
    eventually(lambda: step.launch().wait().fused_tasks == 2)
    report = step.launch().wait()
    assert (report.nodes, report.fused_tasks, report.pruned_tasks) == (1, 2, 1)
