"""The C++ rules that Bazel's own tools load, as built into Bazel 7."""

cc_library = native.cc_library
cc_toolchain = native.cc_toolchain
cc_toolchain_suite = native.cc_toolchain_suite
