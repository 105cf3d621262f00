import numpy as np
import pytest
from scipy.stats import chi2

from kdcs_lite import consistency
from kdcs_lite.consistency import Alternative, enforce, residual_test
from kdcs_lite.errors import MisfitError, command_line_terms


@pytest.mark.parametrize("freedom", [1, 2, 8, 64, 4096])
def test_the_limit_is_the_chi_square_quantile_or_a_little_above(freedom):
    exact = chi2.isf(1e-6, freedom) / freedom
    assert exact * 0.999 <= consistency.chi_square_limit(freedom, 1e-6) <= exact * 1.2


def test_noise_fails_at_the_stated_rate(rng):
    power = np.mean((3 * rng.normal(size=(100_000, 16))) ** 2, axis=1)
    failed = ~residual_test(power, 9, 16, false_alarms=0.01).passed
    assert failed.mean() == pytest.approx(0.01, rel=0.15)


def test_no_noise_and_unknown_noise():
    fit = residual_test([0, 1, 1], [0, 0, np.nan], 8)
    assert fit.passed.tolist() == [True, False, True]


def test_alternatives_are_tried_only_on_failure():
    fit = residual_test([1.0], 1, 8)
    assert enforce(fit, [Alternative("never", lambda: 1 / 0)], otherwise="") is fit


def test_a_refusal_names_the_best_alternative_and_the_acquisitions():
    fit = residual_test([1, 3357, 1, 3357], 1, 8)
    tried = [Alternative(f"cause {p}", lambda p=p: residual_test([p], 1, 8)) for p in (99, 2, 1)]
    with pytest.raises(MisfitError, match=r"3,357 times.*2 of 4 .*\(1, 3,.*cause 1.*force=True"):
        enforce(fit, tried, otherwise="unknown")
    with command_line_terms(), pytest.raises(MisfitError, match=r"unknown.*--force"):
        enforce(fit, tried[:1], otherwise="unknown")
    forced = enforce(fit, tried, otherwise="unknown", force=True)
    assert not forced.ok
    assert "cause 1" in forced.notes[0]
