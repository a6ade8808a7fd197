import os
import shutil

import pytest
from daemons import ROOT
from services import run, tool

WORKSPACE = """
{stubs}
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")

git_repository(name = "stfd", remote = "file://{repository}", branch = "main")

load("@stfd//bazel:deps.bzl", "stfd_dependencies")

stfd_dependencies()
"""

BUILD = """
cc_binary(
    name = "axpy",
    srcs = ["axpy.cc"],
    copts = ["-std=c++20"],
    deps = ["@stfd//client/cpp:stfd"],
)
"""


def test_another_project_takes_the_client_from_a_git_url(start, folder):
    if not (ROOT / "WORKSPACE").exists() or not shutil.which("gcc", path="/usr/bin"):
        pytest.skip("it needs a checkout and the system's compiler")
    repository, project = folder / "repository", folder / "project"
    for name in ("bazel", "client/cpp", "posix", "proto"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("BUILD", "WORKSPACE", "dev", "environment.yml"):
        shutil.copy(ROOT / name, repository)
    git = [tool("git"), "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *words)

    project.mkdir()
    shutil.copy(ROOT / "examples/axpy.cc", project)
    # A real project would download these.
    stubs = "\n".join(
        f'local_repository(name = "{stub.name}", path = "{stub}")'
        for stub in (ROOT / "bazel/stubs").iterdir()
    )
    (project / "WORKSPACE").write_text(WORKSPACE.format(stubs=stubs, repository=repository))
    (project / "BUILD").write_text(BUILD)
    kept = {name: os.environ[name] for name in ("HOME", "JAVA_HOME", "STFD_DEV_CACHE")}
    run(
        *(tool("bazel"), "--batch", f"--output_base={folder}/output", "build", "//:axpy"),
        *("--noenable_bzlmod", f"--disk_cache={kept['STFD_DEV_CACHE']}/bazel"),
        cwd=project,
        env=kept | {"PATH": "/usr/bin:/bin"},
    )
    output = run(project / "bazel-bin/axpy", env={"STFD_SOCKET": str(start().socket)})
    assert "instantiated hit 42 70 98" in output
