"""C++ rules with the project's warnings."""

# As in .bazelrc, which does not apply when another project builds the client.
DIALECT = ["-std=c++20", "-DNDEBUG"]

# Another project's compiler may warn of other things.
_WARNINGS = DIALECT if Label("//:BUILD").workspace_name else [
    "-Wall",
    "-Wextra",
    "-Werror",
    # Designated initialisers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # GCC takes merged sources for headers, and then warns of their anonymous namespaces.
    "-Wno-subobject-linkage",
]

def _merged(name, srcs = [], deps = [], **kwargs):
    """A target's sources compile as one, because parsing their headers takes most of the time.

    So a name in an anonymous namespace must be unique within the target.
    """
    sources = [file for file in srcs if file.endswith(".cc")]
    if len(sources) < 2:
        return kwargs | {"deps": deps, "name": name, "srcs": srcs}
    lines = ['#include "%s/%s"' % (native.package_name(), file) for file in sources]
    native.genrule(
        name = name + "_merge",
        outs = [name + "_merged.cc"],
        cmd = "printf '%%s\\n' '%s' >$@" % "' '".join(lines),
    )
    native.cc_library(name = name + "_sources", textual_hdrs = sources)
    return kwargs | {
        "deps": deps + [name + "_sources"],
        "name": name,
        "srcs": [name + "_merged.cc"] + [file for file in srcs if file not in sources],
    }

def stfd_library(name, **kwargs):
    native.cc_library(copts = _WARNINGS, **_merged(name, **kwargs))

def stfd_binary(name, **kwargs):
    native.cc_binary(copts = _WARNINGS, **_merged(name, **kwargs))

def stfd_test(name, deps, size = "medium", **kwargs):
    native.cc_test(
        # Tests spend their time waiting, not computing, and GoogleTest is slow to optimise.
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        size = size,
        **_merged(name, deps = deps + ["@stfd_env//:gtest_main"], **kwargs)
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
            "echo 'static const char kBytes[] = \"\"'",
            r"""od -An -v -tx1 $< | sed 's/ /\\x/g; s/.*/"&"/'""",
            "echo '; namespace %s {'" % namespace,
            "echo 'std::string_view %s() { return {kBytes, sizeof(kBytes) - 1}; } }'" % unqualified,
        ]),
    )
    native.cc_library(name = name, srcs = [name + ".cc"], **kwargs)
