"""C++ rules with the project's warnings."""

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    # Designated initialisers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
]

def stfd_library(name, **kwargs):
    native.cc_library(name = name, copts = _WARNINGS, **kwargs)

def stfd_binary(name, **kwargs):
    native.cc_binary(name = name, copts = _WARNINGS, **kwargs)

def stfd_test(name, deps, size = "medium", **kwargs):
    native.cc_test(
        name = name,
        # Tests spend their time waiting, not computing, and GoogleTest is slow to optimise.
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["@env//:gtest_main"],
        size = size,
        **kwargs
    )
