import json

import numpy as np
import pytest
from daemons import ROOT
from numpy.testing import assert_array_equal

AXPY, DIFFERENCES = ROOT / "examples/graphs/axpy.txtpb", ROOT / "examples/graphs/differences.json"


@pytest.fixture
def stfctl_run(start, folder):
    service = start()
    np.save(folder / "x.npy", np.arange(4.0) ** 2)
    np.save(folder / "y.npy", np.ones(4))
    return lambda *words, **options: service.ctl("run", *words, cwd=folder, **options)


def copy_graph(dtype, rank):
    array = {"type": f"DATA_TYPE_{dtype.upper()}", "shape": [{"slot": i} for i in range(rank)]}
    slots = [{"size": {}}] * rank + [{"name": name, "data": array} for name in "ab"]
    tasks = [{"arguments": [rank, rank + 1]}]
    return json.dumps({"slots": slots, "operations": [{"copy": {}}], "tasks": tasks})


def test_the_examples_run(stfctl_run, folder):
    inputs = ["-i", "x=x.npy", "-i", "y=y.npy"]
    assert "instantiated" in stfctl_run(AXPY, *inputs, "-o", "y=out.npy", "-o", "total=total.npy")
    assert_array_equal(np.load(folder / "out.npy"), [1, 2.5, 7, 14.5])
    assert_array_equal(np.load(folder / "total.npy"), np.array(25.0), strict=True)
    report = stfctl_run(AXPY, *inputs, "--set", "a=-1", "-o", "total=total.npy", "--json")
    assert json.loads(report)["outcome"] == "updated"
    assert np.load(folder / "total.npy") == -10
    stfctl_run(DIFFERENCES, "-i", "x=x.npy", "-o", "d=d.npy")
    assert_array_equal(np.load(folder / "d.npy"), [1, 3, 5])
    assert stfctl_run(AXPY, "--set", "n=9", "--dot").startswith("digraph")


def test_arrays_come_back_as_they_went(stfctl_run, folder):
    cube = np.arange(24).reshape(2, 3, 4)
    for array in [
        *(cube.astype(dtype) for dtype in ("bool", "int8", "uint16", "float16", ">f4", ">i8")),
        np.asfortranarray(cube.astype("int32")),
        np.zeros((0, 3)),
        np.array(7, "uint64"),
        np.arange(5_000_000, dtype="float32"),
    ]:
        np.save(folder / "a.npy", array)
        text = "\ufeff" + copy_graph(array.dtype.name, array.ndim) + "\r\n"
        (folder / "copy.json").write_text(text, encoding="utf-8")
        stfctl_run("copy.json", "-i", "a=a.npy", "-o", "b=b.npy")
        assert_array_equal(np.load(folder / "b.npy"), array.astype(array.dtype.name), strict=True)


def test_a_kernel_comes_from_the_files_own_module(gpu, stfctl_run, folder):
    (folder / "kernel.txtpb").write_text("""
        slots { name: "x" data { type: DATA_TYPE_FLOAT64 shape { constant: 4 } } }
        operations {
          parameters { mode: ACCESS_MODE_READ_WRITE }
          kernel { module_digest: "mine" name: "negate" grid { constant: 1 } block { constant: 4 } }
        }
        tasks { arguments: 0 }
        modules {
          key: "mine"
          value { cuda_source: "__global__ void negate(double* x) { x[threadIdx.x] *= -1; }" }
        }""")
    stfctl_run("kernel.txtpb", "-i", "x=x.npy", "-o", "x=out.npy")
    assert_array_equal(np.load(folder / "out.npy"), [0, -1, -4, -9])


def test_a_wrong_graph_file_is_refused_with_its_cause(stfctl_run, folder):
    good = AXPY.read_text()
    for text, cause in [
        (good.replace('slots { name: "a"', 'slot { name: "a"'), "graph:7:6: "),
        (good.replace("version: 1", "version: 2 novelty: 1"), "has version 2"),
        (good.replace("s += y;", "s += z;"), "does not compile"),
        (good.replace("3, 4]", "3, 44]"), "44"),
        (good.replace("operation: 0", "operation: 9"), "9"),
        ('{"slots": [{"nmae": "x"}]}', "nmae"),
        ("", "has no tasks"),
    ]:
        (folder / "graph").write_text(text)
        words = ["graph", "-i", "x=x.npy", "-i", "y=y.npy", "-o", "total=out.npy"]
        assert cause in stfctl_run(*words, status=1)
        assert not (folder / "out.npy").exists()


def test_wrong_arrays_and_values_are_refused_with_their_cause(stfctl_run, folder):
    np.save(folder / "ints.npy", np.arange(4))
    np.save(folder / "complex.npy", np.zeros(4, complex))
    np.save(folder / "long.npy", np.zeros(5))
    np.savez(folder / "both.npz", x=np.zeros(4))
    whole = (folder / "x.npy").read_bytes()
    (folder / "cut.npy").write_bytes(whole[:-1])
    (folder / "huge.npy").write_bytes(
        whole.replace(b"(4,), }" + b" " * 15, b"(4" + b"0" * 15 + b",), }")
    )
    for words, cause in [
        ("-i x=ints.npy", "has int64, but slot x takes float64"),
        ("-i x=complex.npy", "<c16"),
        ("-i x=long.npy", "5"),
        ("-i x=both.npz", ".npz"),
        ("-i x=cut.npy", "cut short"),
        ("-i x=huge.npy", "cut short"),
        ("-i x=none.npy", "No such file"),
        ("-i xx=x.npy", 'the nearest is "x"'),
        ("-i x=x.npy --set a=1,5", "takes a number"),
        ("-i x=x.npy --set x=1", "no scalar"),
        ("-i x=x.npy -o y=/no/such/folder", "cannot write"),
        ("", "slot x needs an --input"),
        ("-o x=out.npy", "is read before it is written"),
    ]:
        assert cause in stfctl_run(AXPY, "-i", "y=y.npy", "-o", "total=t", *words.split(), status=1)


def test_an_array_that_is_updated_is_not_taken_for_zeros(stfctl_run, folder):
    refusal = stfctl_run(AXPY, "-i", "x=x.npy", "-o", "y=y.npy", "-o", "total=t.npy", status=1)
    assert "slot y is read before it is written" in refusal
    assert_array_equal(np.load(folder / "y.npy"), np.ones(4))
