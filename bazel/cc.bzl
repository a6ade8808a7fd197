"""C++ rules with the project's warnings."""

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    # Designated initialisers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
]

def _merged(name, srcs, deps):
    """Under a sanitizer the sources compile as one, because parsing their headers takes most of the time."""
    sources = [file for file in srcs if file.endswith(".cc")]
    lines = ['#include "%s/%s"' % (native.package_name(), file) for file in sources]
    native.genrule(
        name = name + "_merge",
        outs = [name + "_merged.cc"],
        cmd = "printf '%%s\\n' '%s' >$@" % "' '".join(lines),
    )
    native.cc_library(name = name + "_sources", textual_hdrs = sources)
    return {
        "deps": deps + select({"//bazel:merge_sources": [name + "_sources"], "//conditions:default": []}),
        "srcs": select({
            "//bazel:merge_sources": [name + "_merged.cc"] + [f for f in srcs if f not in sources],
            "//conditions:default": srcs,
        }),
    }

def stfd_library(name, merge = False, **kwargs):
    if merge:
        kwargs |= _merged(name, kwargs["srcs"], kwargs["deps"])
    native.cc_library(name = name, copts = _WARNINGS, **kwargs)

def stfd_binary(name, **kwargs):
    native.cc_binary(name = name, copts = _WARNINGS, **kwargs)

def stfd_test(name, deps, size = "medium", merge = False, **kwargs):
    kwargs["deps"] = deps + ["@env//:gtest_main"]
    if merge:
        kwargs |= _merged(name, kwargs["srcs"], kwargs["deps"])
    native.cc_test(
        name = name,
        # Tests spend their time waiting, not computing, and GoogleTest is slow to optimise.
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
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
