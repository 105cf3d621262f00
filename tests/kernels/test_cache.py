"""The cache of compiled kernels gives the right code or none, whatever is on the disk."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen

from kdcs_lite.kernels import cache

TOTAL = """
from kdcs_lite.kernels.compiler import kernel
from .middle import (
    scaled,
)

@kernel
def total(x):
    return scaled(x[0] + x[1])
"""
MIDDLE = "from . import bottom\nscaled = bottom.scaled\n"
BOTTOM = """
from kdcs_lite.kernels.compiler import subroutine

@subroutine
def scaled(x):
    return {} * x
"""
SINGLE, DOUBLE = np.array([1, 2], np.float32), np.array([3.0, 4.0])


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A function that imports a small package of kernels afresh, as a new process would."""
    (tmp_path / "toy").mkdir()
    for name, text in {"top": TOTAL, "middle": MIDDLE, "bottom": BOTTOM.format(2)}.items():
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        cache._sources_digest.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]

    yield lambda: forget() or importlib.import_module("toy.top").total
    forget()


def entries(function):
    return sorted(Path(function.stats.cache_path).glob("*.kernel"))


def was_loaded(function):
    return bool(function.stats.cache_hits) and not function.stats.cache_misses


def test_each_dtype_has_its_own_entry_whoever_writes_first(start):
    first, second = start(), start()
    assert (first(SINGLE), second(DOUBLE)) == (6, 14)
    third = start()
    assert (third(DOUBLE), third(SINGLE)) == (14, 6)
    assert was_loaded(third)


def test_another_processors_code_is_not_loaded(start, monkeypatch):
    start()(SINGLE)
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "other", "+avx2"))
    other = start()
    assert other(SINGLE) == 6
    assert not was_loaded(other)
    assert len(entries(other)) == 2


DAMAGE = {
    "empty": lambda own, other: b"",
    "cut short": lambda own, other: own[: len(own) // 2],
    "one bit": lambda own, other: own[:2000] + bytes([own[2000] ^ 1]) + own[2001:],
    "another entry's": lambda own, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_repaired(start, damage):
    total = start()
    total(SINGLE), total(DOUBLE)
    contents = [path.read_bytes() for path in entries(total)]
    for path, own, other in zip(entries(total), contents, contents[::-1], strict=True):
        path.write_bytes(DAMAGE[damage](own, other))
    for loaded in (False, True):
        total = start()
        assert (total(SINGLE), total(DOUBLE)) == (6, 14)
        assert bool(total.stats.cache_hits) == loaded


def test_an_entry_that_can_be_neither_read_nor_written_is_not_fatal(start):
    total = start()
    total(SINGLE)
    (path,) = entries(total)
    path.unlink()
    path.mkdir()
    assert start()(SINGLE) == 6


def test_only_a_change_to_imported_code_compiles_again(start, tmp_path):
    start()(SINGLE)
    (tmp_path / "toy" / "unrelated.py").write_text("x = 1")
    total = start()
    assert total(SINGLE) == 6
    assert was_loaded(total)
    (tmp_path / "toy" / "bottom.py").write_text(BOTTOM.format(5))
    assert start()(SINGLE) == 15
