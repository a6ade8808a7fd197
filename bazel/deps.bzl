"""What a WORKSPACE calls before it uses stfd's targets."""

load(":env.bzl", "conda_env")

def stfd_dependencies():
    """Defines @stfd_env, the pinned libraries and tools. They are installed on first use."""
    if not native.existing_rule("stfd_env"):
        conda_env(name = "stfd_env")
