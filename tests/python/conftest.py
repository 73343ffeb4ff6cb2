"""The tests run on a build ($GEMMTUNE_BUILD_DIR, else build/), or on the bundle that holds them."""

import itertools
import os
import sys

import pytest
import torch
from support import IS_BUNDLE, PREFIX, Server

sys.path.insert(0, str(PREFIX / "python"))

import gemmtune  # noqa: E402

# A bundle has no build to install from.
collect_ignore = ["test_install.py"] if IS_BUNDLE else []
# These are collected only when their directory is named, as `scripts/test --full` does.
collect_ignore.append("full")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    caches = tmp_path_factory.mktemp("caches")
    os.environ["XDG_CACHE_HOME"] = str(caches)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(caches / "inductor")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One store for all tests, so that each kernel is compiled once."""
    with Server(tmp_path_factory.mktemp("store") / "winners.db") as running:
        yield running


@pytest.fixture(autouse=True)
def configure(server):
    """Each test starts with a new launcher that waits for JIT winners, and may change that."""

    def reconfigure(**settings):
        defaults = {"server": server.address, "on_miss": "tune", "library": False}
        gemmtune.configure(**{**defaults, **settings})

    torch.manual_seed(0)
    reconfigure()
    return reconfigure


@pytest.fixture(params=["jit", "fallback"])
def route(request, configure, tmp_path):
    """Runs the test on tuned kernels, and again on the fallback, and checks that it was so."""
    if request.param == "fallback":
        configure(server=f"unix:{tmp_path}/nothing", on_miss="fallback")
    yield request.param
    assert {name for name, calls in gemmtune.stats().items() if calls} == {request.param}


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return "cuda"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def new_n():
    """Gives values of N that nothing has been tuned for."""
    return itertools.count(1024, 64).__next__


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU; -m gpu runs these alone")
