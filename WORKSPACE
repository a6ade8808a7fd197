workspace(name = "stfd")

# Bazel 7 downloads these three unless they are defined. The build needs no network.
local_repository(
    name = "rules_cc",
    path = "bazel/stubs/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "bazel/stubs/rules_python",
)

local_repository(
    name = "bazel_skylib",
    path = "bazel/stubs/bazel_skylib",
)

load("//bazel:deps.bzl", "stfd_dependencies")

stfd_dependencies()
