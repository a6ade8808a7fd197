"""The Python rules that Bazel's own tools load, as built into Bazel 7."""

py_binary = native.py_binary
py_library = native.py_library
py_test = native.py_test
