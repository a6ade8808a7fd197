"""Compiles CUDA C++ with the environment's nvcc."""

load("@env//:paths.bzl", "PREFIX")

_NVCC = "{0}/bin/nvcc -ccbin {0}/bin/x86_64-conda-linux-gnu-g++ -std=c++20 -O2".format(PREFIX)

# Machine code for Ampere and Hopper, and PTX for whatever comes after.
_ARCHITECTURES = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"

def cuda_library(name, src, hdrs = [], flags = [], **kwargs):
    """One .cu file. `hdrs` lists every project header that it includes."""
    native.genrule(
        name = name + "_object",
        srcs = [src] + hdrs,
        outs = [name + ".cu.o"],
        # The pinned CCCL goes before the older one inside the toolkit.
        cmd = " ".join([_NVCC, _ARCHITECTURES, "-I%s/include/cccl" % PREFIX, "-I."] + flags + [
            "-Xcompiler -fPIC -c $(location %s) -o $@" % src,
        ]),
    )
    native.cc_library(
        name = name,
        srcs = [name + ".cu.o"],
        hdrs = hdrs,
        deps = ["@env//:cudart"],
        **kwargs
    )

def cuda_image(name, src, kind, architecture = None, **kwargs):
    """Device code alone, as the file `name`. `kind` is ptx, cubin or fatbin."""
    target = "-arch=" + architecture if architecture else _ARCHITECTURES
    native.genrule(
        name = name.replace(".", "_"),
        srcs = [src],
        outs = [name],
        cmd = "%s %s -%s $< -o $@" % (_NVCC, target, kind),
        **kwargs
    )
