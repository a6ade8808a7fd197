"""Graphs that many tests use."""

import stfd


def scale(dtype="float64"):
    g = stfd.Graph("scale")
    v = g.data("v", dtype, (g.dim("n"),))
    g.map("v *= a;", v=stfd.rw(v), a=g.param("a", dtype, default=2))
    return g


def doubled():
    g = stfd.Graph("doubled")
    n = g.dim("n")
    x, y = g.data("x", "float32", (n,)), g.data("y", "float32", (n,))
    g.map("y = 2 * x;", x=stfd.read(x), y=stfd.write(y))
    return g


def increment(array):
    g = stfd.Graph("increment")
    g.map("x = x + 1;", x=stfd.rw(array))
    return g


def out_of_bounds(array):
    g = stfd.Graph("wild")
    g.parallel_for(1, "x(i + 1000) = 1;", x=stfd.rw(array)).check_bounds()
    return g


def overdue(array):
    """Misses a short deadline, in a loop that the engine can end. So `array` becomes undefined."""
    g = stfd.Graph("overdue")
    with g.repeat(g.dim("rounds")):
        g.map("x = x + 1;", x=stfd.rw(g.data("x", "float32", 4) if array is None else array))
    return g


def too_long(client):
    """Seconds on either back end, so that even a crowded engine sees the deadline pass first."""
    return {"rounds": 1_000_000 if client.backend == "cuda" else 200_000_000}


class Gate:
    """Holds launches of other clients until it is opened."""

    def __init__(self, daemon, client):
        self._owner = stfd.connect(daemon.socket)
        self._fence = self._owner.create_fence()
        self.point = client.open_fence(self._fence.token).at(1)

    def open(self):
        self._owner.signal(self._fence.at(1)).wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        self._owner.close()
