import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import InputError
from kdcs_lite.unrolled import Recorded, Simulated


@pytest.mark.parametrize("drift", [False, True])
def test_the_error_has_its_size_and_is_fixed_unless_it_drifts(rng, drift):
    source = Simulated(np.zeros((4000, 4)), np.ones((2, 4)), sigma=0.3, drift=drift)
    first, second = source.observe({"x": np.ones((2, 4), np.float32)}, rng)["y"]
    assert first.std() == pytest.approx(0.3 * 2, rel=0.05)
    assert np.array_equal(first, second) != drift


@given(st.integers(2, 60), st.integers(1, 9), st.integers(0, 9))
def test_every_example_is_either_trained_on_or_held_out(count, batch, seed):
    x, rng = np.arange(count)[:, None], np.random.default_rng(0)
    for source in (Simulated([[1]], x, seed=seed), Recorded(x, x, seed)):
        drawn = {v for step in range(count) for v in source.draw(batch, step, rng)["x"].ravel()}
        held = set(source.held_out(rng)["x"].ravel())
        assert drawn | held == set(range(count))
        assert len(held) == max(count // 10, 1) == count - len(drawn)


def test_bad_examples_are_refused(rng):
    for cause, make in (
        (r"\(count, 2\)", lambda: Simulated(np.eye(2), np.ones((5, 3)))),
        ("non-finite", lambda: Simulated(np.eye(2), [[1, np.nan]])),
        ("asked for 3", lambda: Simulated(np.eye(2), lambda *_: np.ones((1, 2))).draw(3, 0, rng)),
        ("pairs", lambda: Recorded(np.ones((5, 3)), np.ones((4, 2)))),
    ):
        with pytest.raises(InputError, match=cause):
            make()
