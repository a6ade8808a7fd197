"""Generates C++ from .proto files, which import each other relative to proto/."""

load("@env//:paths.bzl", "PREFIX")

def _generate(name, srcs, imports, suffixes, flags):
    root = "proto" if native.package_name().startswith("proto") else "."
    outs = [src.removesuffix(".proto") + suffix for src in srcs for suffix in suffixes]
    native.genrule(
        name = name + "_sources",
        srcs = srcs + imports,
        outs = outs,
        cmd = "{prefix}/bin/protoc -Iproto -I. {flags} {srcs}".format(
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
        deps = deps,
        **kwargs
    )

def proto_messages(name, srcs, imports = [], deps = [], **kwargs):
    outs = _generate(name, srcs, imports, [".pb.h", ".pb.cc"], "--cpp_out={out}")
    _library(name, outs, deps + ["@env//:protobuf"], **kwargs)

def proto_services(name, srcs, imports = [], deps = [], **kwargs):
    flags = "--grpc_out={out} --plugin=protoc-gen-grpc=%s/bin/grpc_cpp_plugin" % PREFIX
    outs = _generate(name, srcs, imports, [".grpc.pb.h", ".grpc.pb.cc"], flags)
    _library(name, outs, deps + ["@env//:grpc"], **kwargs)
