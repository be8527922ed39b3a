"""Fixtures for all tests. A missing device or validator fails a test; it never skips one."""

import gc
import os
import shutil
import signal
from types import SimpleNamespace

import pytest

from sampling import unsampled
from wyn.cli.main import execute

TARGETS = os.environ.get("WYN_TEST_ON", "wgsl spirv wasm native").split()
DEFERRING = [name for name in TARGETS if name != "native"]
"""Where a call with resident results keeps its failure until they are read."""


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="Run only some of the `sampled` cases.")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the tests that send it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if config.getoption("sample"):
        left_out = unsampled(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
    # Compiling makes many objects, and each collection would search all of PyTorch and JAX too.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Tests, and the processes that they start, never see the user's cache or its settings."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WYN_CACHE")]:
            patch.delenv(name)
        patch.setenv("WYN_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def no_cached_programs(cache_folder):
    """No test finds what another compiled."""
    shutil.rmtree(cache_folder / "programs", ignore_errors=True)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `wyn` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        actual = execute(arguments)
        out, err = capsys.readouterr()
        assert actual == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(params=[*TARGETS, "interp"])
def on(request):
    return request.param
