import os
import shutil
import tempfile
from pathlib import Path

import pytest
from daemons import HAS_GPU
from services import Service


@pytest.fixture
def folder():
    """Short enough for a socket's path, and open to other users."""
    path = Path(tempfile.mkdtemp(prefix="stfd-", dir="/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def backend():
    return "cuda" if HAS_GPU else "host"


@pytest.fixture
def start(folder, backend):
    """Starts daemons on one socket and state folder, and stops them at the end."""
    started = []

    def start(*flags, **options):
        started.append(Service(folder, *flags, **{"backend": backend} | options))
        return started[-1]

    yield start
    for service in started:
        service.stop()


@pytest.fixture
def gpu():
    if not HAS_GPU:
        pytest.skip("it needs a GPU")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("it needs root")
