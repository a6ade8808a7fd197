"""Compiles algorithms while the daemon is built."""

def precompiled_records(name, variants, compute_capabilities):
    """The file `name`, which precompiled.cc reads. Under a sanitizer it is empty.

    Each source is a file of its own, so Bazel compiles an image again only if that text changes.
    The two programs are sources and not tools, or all they depend on would be built twice.

    Args:
      name: the file.
      variants: the arguments of write_source: (routine, key type, value type).
      compute_capabilities: such as 90.
    """
    records = []
    for variant in variants:
        for capability in compute_capabilities:
            stem = "%s_sm%d" % ("_".join(variant), capability)
            native.genrule(
                name = stem + "_source",
                srcs = [":write_source"],
                outs = [stem + ".cu"],
                cmd = "$< %d %s >$@" % (capability, " ".join(variant)),
            )
            native.genrule(
                name = stem + "_image",
                srcs = [":compile_image", stem + ".cu"],
                outs = [stem + ".record"],
                cmd = "$(location :compile_image) %d <$(location %s.cu) >$@" % (capability, stem),
            )
            records.append(stem + ".record")
    native.genrule(
        name = name.replace(".", "_"),
        srcs = select({"//bazel:sanitizer": [], "//conditions:default": records}),
        outs = [name],
        cmd = "cat /dev/null $(SRCS) >$@",
    )
