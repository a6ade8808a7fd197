"""Generates C++ from .proto files, which import each other relative to proto/."""

load("@stfd_env//:paths.bzl", "PREFIX")
load(":cc.bzl", "DIALECT")

def _generate(name, srcs, imports, suffixes, flags):
    repository = Label("//:BUILD").workspace_root or "."
    root = repository + ("/proto" if native.package_name().startswith("proto") else "")
    outs = [src.removesuffix(".proto") + suffix for src in srcs for suffix in suffixes]
    native.genrule(
        name = name + "_sources",
        srcs = srcs + imports,
        outs = outs,
        cmd = "{prefix}/bin/protoc -I{repository}/proto -I{repository} {flags} {srcs}".format(
            repository = repository,
            prefix = PREFIX,
            flags = flags.format(out = "$(GENDIR)/" + root),
            srcs = " ".join(["$(location %s)" % src for src in srcs]),
        ),
    )
    return outs

def _library(name, outs, deps, **kwargs):
    native.cc_library(
        name = name,
        srcs = [out for out in outs if out.endswith(".cc")],
        hdrs = [out for out in outs if out.endswith(".h")],
        copts = DIALECT,
        deps = deps,
        **kwargs
    )

def proto_messages(name, srcs, imports = [], deps = [], **kwargs):
    outs = _generate(name, srcs, imports, [".pb.h", ".pb.cc"], "--cpp_out={out}")
    _library(name, outs, deps + ["@stfd_env//:protobuf"], **kwargs)

def proto_services(name, srcs, imports = [], deps = [], **kwargs):
    flags = "--grpc_out={out} --plugin=protoc-gen-grpc=%s/bin/grpc_cpp_plugin" % PREFIX
    outs = _generate(name, srcs, imports, [".grpc.pb.h", ".grpc.pb.cc"], flags)
    _library(name, outs, deps + ["@stfd_env//:grpc"], **kwargs)
