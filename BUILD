# What `./dev build` builds.
filegroup(
    name = "programs",
    srcs = [
        "//client/stfctl",
        "//daemon:stfd",
    ],
    visibility = ["//visibility:public"],
)
