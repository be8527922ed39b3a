"""Fixtures for all tests. A missing device or validator fails a test; it never skips one."""

import pytest

TARGETS = ["wgsl", "spirv", "wasm"]


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(params=[*TARGETS, "interp"])
def on(request):
    return request.param
