"""Bazel's own tools load this rule, which only feeds documentation generators."""

def bzl_library(name, **_kwargs):
    native.filegroup(name = name)
