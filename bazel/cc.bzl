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

def embedded_file(name, src, function, **kwargs):
    """A library that defines `std::string_view function()`, which returns the bytes of `src`."""
    namespace, _, unqualified = function.rpartition("::")
    native.genrule(
        name = name + "_source",
        srcs = [src],
        outs = [name + ".cc"],
        cmd = "(%s) >$@" % "; ".join([
            "echo '#include <string_view>'",
            "echo 'static const char kBytes[] ='",
            r"""od -An -v -tx1 $< | sed 's/ /\\x/g; s/.*/"&"/'""",
            "echo '; namespace %s {'" % namespace,
            "echo 'std::string_view %s() { return {kBytes, sizeof(kBytes) - 1}; } }'" % unqualified,
        ]),
    )
    native.cc_library(name = name, srcs = [name + ".cc"], **kwargs)
