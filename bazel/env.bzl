"""Exposes the libraries and tools of the pinned conda environment as @stfd_env."""

# name: (entries of include/, pkg-config modules, deps)
_LIBRARIES = {
    "absl": (["absl"], [
        "absl_check",
        "absl_cord",
        "absl_flat_hash_map",
        "absl_flat_hash_set",
        "absl_statusor",
        "absl_str_format",
        "absl_strings",
    ], []),
    "cli11": (["CLI"], [], []),
    "grpc": (["grpc", "grpcpp"], ["grpc++"], [":protobuf"]),
    "gtest": (["gtest", "gmock"], ["gmock"], []),
    "gtest_main": ([], ["gmock_main"], [":gtest"]),
    "json": (["nlohmann"], [], []),
    "nghttp2": (["nghttp2"], ["libnghttp2"], []),
    # Declarations only: OpenBLAS is loaded at run time.
    "openblas_headers": (["cblas.h", "f77blas.h", "openblas_config.h"], [], []),
    "prometheus": (["prometheus"], [], []),
    "protobuf": (["google"], ["protobuf"], [":utf8"]),
    "spdlog": (["spdlog", "fmt"], ["spdlog"], []),
    "toml": (["toml++"], [], []),
    "utf8": (["utf8_range.h", "utf8_validity.h"], ["utf8_range"], [":absl"]),
    "xxhash": (["xxhash.h"], ["libxxhash"], []),
}

# Those for which pkg-config would add more than we use.
_LINKED = {
    "prometheus": ["-lprometheus-cpp-pull", "-lprometheus-cpp-core"],
}

_CUDA = "targets/x86_64-linux"

def _pkg_config(ctx, prefix, query, modules):
    if not modules:
        return []
    result = ctx.execute(
        [prefix + "/bin/pkg-config", query] + modules,
        environment = {"PKG_CONFIG_PATH": "{0}/lib/pkgconfig:{0}/share/pkgconfig".format(prefix)},
    )
    if result.return_code:
        fail(result.stderr)
    return depset([flag for flag in result.stdout.strip().split(" ") if flag]).to_list()

def _library(**attributes):
    return "cc_library(%s)" % ", ".join(["%s = %s" % pair for pair in attributes.items()])

def _install(ctx):
    """The environment's folder. Another project's Bazel does not run under ./dev, so this asks it."""
    ctx.read(Label("//:environment.yml"))  # So that a change is noticed.
    ctx.getenv("STFD_DEV_CACHE")
    result = ctx.execute([ctx.path(Label("//:dev")), "exec", "printenv", "CONDA_PREFIX"], timeout = 3600)
    if result.return_code:
        fail(result.stderr)
    return result.stdout.strip()

def _conda_env_impl(ctx):
    prefix = _install(ctx)
    search = ["-L%s/lib" % prefix, "-Wl,-rpath,%s/lib" % prefix, "-Wl,--as-needed"]
    rules = ['package(default_visibility = ["//visibility:public"])']
    for name, (entries, modules, deps) in _LIBRARIES.items():
        folder = name + "_include"
        for entry in entries:
            ctx.symlink("%s/include/%s" % (prefix, entry), "%s/%s" % (folder, entry))
        flags = _pkg_config(ctx, prefix, "--cflags", modules)
        rules.append(_library(
            name = repr(name),
            hdrs = 'glob(["%s/**"], allow_empty = True)' % folder,
            includes = repr([folder]),
            defines = repr([flag[2:] for flag in flags if flag.startswith("-D")]),
            linkopts = repr(search + _LINKED.get(name, []) + _pkg_config(ctx, prefix, "--libs-only-l", modules)),
            deps = repr(deps),
        ))

    ctx.symlink("%s/%s/include" % (prefix, _CUDA), "cuda_include")

    # Declarations only: the driver and NVRTC are loaded at run time.
    rules.append(_library(
        name = '"cuda_headers"',
        hdrs = 'glob(["cuda_include/*.h", "cuda_include/crt/*"])',
        includes = '["cuda_include"]',
        linkopts = '["-ldl"]',
    ))

    # Declarations only: with these, the headers of cuBLAS and cuSOLVER compile.
    rules.append(_library(
        name = '"cuda_math_headers"',
        hdrs = 'glob(["cuda_include/*.hpp", "cuda_include/nv/**"])',
        deps = '[":cuda_headers"]',
    ))

    # Headers only: a profiler injects the rest.
    rules.append(_library(
        name = '"nvtx"',
        hdrs = 'glob(["cuda_include/nvtx3/**"])',
        includes = '["cuda_include"]',
        linkopts = '["-ldl"]',
    ))
    rules.append(_library(
        name = '"cudart"',
        linkopts = repr(["-L%s/%s/lib" % (prefix, _CUDA), "-l:libcudart_static.a", "-lrt", "-pthread"]),
        deps = '[":cuda_headers"]',
    ))

    # The pinned CCCL's libcu++, for host code. The toolkit's own is older.
    for entry in ["cuda", "nv"]:
        ctx.symlink("%s/include/cccl/%s" % (prefix, entry), "libcudacxx_include/" + entry)
    rules.append(_library(
        name = '"libcudacxx"',
        hdrs = 'glob(["libcudacxx_include/**", "cuda_include/*.hpp"])',
        includes = '["libcudacxx_include"]',
        deps = '[":cuda_headers"]',
    ))

    # For programs that call the driver directly, and so start only where there is one.
    rules.append(_library(
        name = '"cuda_driver"',
        linkopts = repr(["-L%s/%s/lib/stubs" % (prefix, _CUDA), "-lcuda"]),
        deps = '[":cuda_headers"]',
    ))

    # For the benchmark's peers, which start only where these are installed.
    rules.append(_library(
        name = '"cuda_math"',
        hdrs = 'glob(["cuda_include/*.hpp", "cuda_include/nv/**"])',
        linkopts = repr(search + ["-lcusolver", "-lcublas", "-lcublasLt"]),
        deps = '[":cuda_headers"]',
    ))
    ctx.file("BUILD", "\n".join(rules))
    ctx.file("paths.bzl", "PREFIX = %r\n" % prefix)

conda_env = repository_rule(implementation = _conda_env_impl)
