"""Compiles CUDA C++ with the environment's nvcc."""

load("@stfd_env//:paths.bzl", "PREFIX")

_NVCC = "{0}/bin/nvcc -ccbin {0}/bin/x86_64-conda-linux-gnu-g++ -std=c++20 -O2".format(PREFIX)

# Machine code for Ampere and Hopper, and PTX for whatever comes after.
_ARCHITECTURES = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"

# As an `architecture`: those, and PTX for the oldest GPU that CUDA 13 supports.
EVERY_GPU = "every"

def _target(architecture):
    if architecture == EVERY_GPU:
        return _ARCHITECTURES + " -gencode arch=compute_75,code=compute_75"
    return "-arch=" + architecture if architecture else _ARCHITECTURES

def cuda_library(name, src, hdrs = [], flags = [], architecture = None, deps = [], **kwargs):
    """One .cu file. `hdrs` lists every project header that it includes.

    A file that is slow to compile can name one `architecture`, such as sm_80, and then gets only
    that one's machine code and PTX.
    """
    native.genrule(
        name = name + "_object",
        srcs = [src] + hdrs,
        outs = [name + ".cu.o"],
        # The pinned CCCL goes before the older one inside the toolkit.
        cmd = " ".join([_NVCC, _target(architecture), "-I%s/include/cccl" % PREFIX, "-I."] + flags + [
            "-Xcompiler -fPIC -c $(location %s) -o $@" % src,
        ]),
    )
    native.cc_library(
        name = name,
        srcs = [name + ".cu.o"],
        hdrs = hdrs,
        deps = deps + ["@stfd_env//:cudart"],
        **kwargs
    )

def cuda_image(name, src, kind, architecture = None, hdrs = [], **kwargs):
    """Device code alone, as the file `name`. `kind` is ptx, cubin or fatbin."""
    native.genrule(
        name = name.replace(".", "_"),
        srcs = [src] + hdrs,
        outs = [name],
        cmd = "%s %s -I. -%s $(location %s) -o $@" % (_NVCC, _target(architecture), kind, src),
        **kwargs
    )

_CCCL_FOLDERS = ["cub", "cuda", "nv", "thrust"]

# The toolkit's licence lists these as distributable. Under NVRTC they include no others of it.
_TOOLKIT_HEADERS = ["cuda_bf16.h", "cuda_bf16.hpp", "cuda_fp16.h", "cuda_fp16.hpp"]

def _shipped_headers_impl(ctx):
    sources = ["include/cccl/" + name for name in _CCCL_FOLDERS]
    sources += ["targets/x86_64-linux/include/" + name for name in _TOOLKIT_HEADERS]
    links = []
    for source in sources:
        link = ctx.actions.declare_symlink("%s/%s" % (ctx.label.name, source.rpartition("/")[2]))
        ctx.actions.symlink(output = link, target_path = "%s/%s" % (PREFIX, source))
        links.append(link)
    return [DefaultInfo(files = depset(links), runfiles = ctx.runfiles(links))]

shipped_headers = rule(
    doc = "A folder of links into the environment, so that tests get eight runfiles and not 2,000.",
    implementation = _shipped_headers_impl,
)
