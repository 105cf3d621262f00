import itertools
import math

import numpy as np
import pytest
from scipy import stats

from kdcs_lite import InputError, mimo, set_threads
from kdcs_lite.mimo import Constellation, Link
from kdcs_lite.mimo.error_rates import BOUND, burst_interval
from kdcs_lite.mimo.problem import real_form

AWGN = np.ones((1, 1, 1), np.float32)


def every_symbol(name):
    constellation = Constellation(name)
    digits = np.array(
        [*itertools.product(range(len(constellation.levels)), repeat=constellation.axes)]
    )
    return constellation.symbols(digits)[:, 0], constellation.bits(digits)[:, 0].astype(int)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("bpsk", lambda s: s[0]),
        ("qpsk", lambda s: (s[0] + 1j * s[1]) / 2**0.5),
        ("16qam", lambda s: (s[0] * (2 - s[2]) + 1j * s[1] * (2 - s[3])) / 10**0.5),
        (
            "64qam",
            lambda s: (
                (s[0] * (4 - s[2] * (2 - s[4])) + 1j * s[1] * (4 - s[3] * (2 - s[5]))) / 42**0.5
            ),
        ),
    ],
)
def test_labels_are_3gpps_and_energy_is_one(name, formula):
    symbols, bits = every_symbol(name)
    np.testing.assert_allclose(symbols, formula(1 - 2 * bits.T))
    assert np.mean(abs(symbols) ** 2) == pytest.approx(1)


def test_neighbours_differ_in_one_bit():
    symbols, bits = every_symbol("16qam")
    i, j = np.nonzero(np.triu(np.isclose(abs(symbols[:, None] - symbols), 2 / 10**0.5)))
    assert (bits[i] != bits[j]).sum(axis=1).tolist() == [1] * 24


@pytest.mark.parametrize(
    ("modulation", "real", "db", "expected"),
    [("bpsk", True, 0, 0.0786), ("bpsk", False, 0, 0.0786), ("16qam", False, 10, 1.754e-3)],
)
def test_textbook_error_rates(modulation, real, db, expected):
    link = Link(1, 1, modulation, "ebn0", real, measured=AWGN)
    zf, bound = mimo.error_rates(link, {"zf": "zf"}, [db], errors=5000, most_vectors=250_000)
    assert zf.ber == pytest.approx(expected, rel=0.06)
    assert (bound.detector, bound.ber) == (BOUND, pytest.approx(expected, rel=0.01))


def test_snr_conventions(rng):
    for tx, expected in ((16, 1.6), (64, 6.4)):
        assert Link(tx, 4, "qpsk", "receive").noise_variance(AWGN, 10) == pytest.approx(expected)
    H = rng.normal(size=(1, 60, 30))
    variance = Link(30, 60, "bpsk", "detnet", real=True).noise_variance(H, 10)
    assert variance == pytest.approx(np.trace(H[0].T @ H[0]) / 30 / 10)


def test_the_units_of_measured_channels_do_not_matter(rng):
    H = mimo.rayleigh(50, 4, 2, rng)
    np.testing.assert_allclose(
        mimo.measured_channels(1e-3 * H), mimo.measured_channels(H), atol=1e-6
    )


@pytest.mark.parametrize(("rx", "tx"), [(3, 2), (8, 8), (60, 30)])
def test_antenna_counts(rng, rx, tx):
    assert Link(tx, rx, "qpsk", "receive").draw(5, rng)[0].shape == (5, rx, tx)


def test_kronecker_correlation(rng):
    H = mimo.rayleigh(50_000, 3, 2, rng, correlation=0.6).reshape(-1, 6)
    expected = np.kron([[1, 0.6, 0.36], [0.6, 1, 0.6], [0.36, 0.6, 1]], [[1, 0.6], [0.6, 1]])
    np.testing.assert_allclose(H.T @ H.conj() / len(H), expected, atol=0.02)


@pytest.mark.parametrize("error", [{"sigma": 0.5}, {"pilots": 4}])
def test_what_the_receiver_misses_is_as_large_as_it_is_told_and_unrelated_to_its_channel(
    rng, error
):
    link = Link(4, 6, "16qam", "receive", **error)
    H, digits = link.draw(20_000, rng)
    problem, x = link.receive(H, digits, 3, rng), link.constellation.levels[digits]
    expected = (problem.A @ x[..., None])[..., 0]
    deviation = np.sqrt(problem.noise + problem.error * np.sum(x**2, axis=1))[:, None]
    assert np.var((problem.y - expected) / deviation) == pytest.approx(1, rel=0.02)
    assert abs(np.corrcoef((problem.y - expected).ravel(), expected.ravel())[0, 1]) < 0.01


def test_non_finite_channels_are_counted_and_placed():
    H = np.ones((2, 5, 4, 4))
    H[1, 2:4, 0, 0] = np.nan
    with pytest.raises(InputError, match=r"2 of 10 channels .* \(1, 2\)"):
        mimo.measured_channels(H)
    with pytest.warns(UserWarning, match="left out"):
        assert len(mimo.measured_channels(H, skip_non_finite=True)) == 8


def test_intervals_cover_the_truth_although_errors_come_in_bursts(rng):
    errors = (rng.random((1000, 2000)) < 0.02) * rng.binomial(30, 0.4, (1000, 2000))
    intervals = [burst_interval(e.sum(), (e**2).sum(), 2000, 30) for e in errors]
    assert np.mean([low < 0.008 < high for low, high in intervals]) == pytest.approx(
        0.95, abs=0.025
    )
    assert burst_interval(0, 0, 1000, 30) == pytest.approx((0, -math.log(0.025) / 1000), rel=0.05)


def test_an_interrupted_curve_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    link, calls = Link(2, 2, "qpsk", "receive"), itertools.count()
    lmmse = mimo.DETECTORS["lmmse"]

    def fragile(*system):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return lmmse(*system)

    def curve(**options):
        return mimo.error_rates(link, {"d": "lmmse"}, [5, 10], errors=1000, **options)

    monkeypatch.setitem(mimo.DETECTORS, "lmmse", fragile)
    with pytest.raises(KeyboardInterrupt):
        curve(checkpoint=tmp_path / "c.npz")
    assert (tmp_path / "c.npz").exists()
    assert curve(checkpoint=tmp_path / "c.npz") == curve()


def test_totals_are_not_resumed_once_the_users_detector_has_changed(tmp_path):
    def curve(detector):
        link, path = Link(2, 2, "qpsk", "receive"), tmp_path / "c.npz"
        return mimo.error_rates(link, {"mine": detector}, [5], errors=20, checkpoint=path)

    def wrapping(name):
        return lambda *system: mimo.DETECTORS[name](*system)

    assert curve(wrapping("zf")) == curve(wrapping("zf"))
    for changed in (wrapping("ml"), lambda *system: mimo.DETECTORS["ep"](*system)):
        with pytest.raises(InputError, match="other data or settings"):
            curve(changed)


def test_the_real_form_is_the_complex_system(rng):
    link = Link(3, 5, "16qam", "receive")
    (H, digits), constellation = link.draw(4, rng), link.constellation
    y = (H @ constellation.symbols(digits)[..., None])[..., 0]
    problem = real_form(H, y, np.full(4, 0.2), np.full(4, 0.1), constellation)
    np.testing.assert_allclose(
        np.vecdot(problem.A, constellation.levels[digits][:, None]), problem.y
    )
    np.testing.assert_allclose(problem[2:], [[0.1] * 4, [0.05] * 4])


def test_path_loss_changes_no_error_rate(rng):
    H = mimo.rayleigh(50, 4, 2, rng)
    near, far = (Link(2, 4, "qpsk", "receive", measured=loss * H) for loss in (1, 1e-3))
    rates = [mimo.error_rates(link, {"zf": "zf"}, [6])[0].ber for link in (near, far)]
    assert 0.005 < rates[0] == pytest.approx(rates[1], rel=0.01)
    own = Link(2, 4, "qpsk", "detnet").noise_variance
    np.testing.assert_allclose(own(1e-3 * H, 10), 1e-6 * own(H, 10), rtol=1e-5)


@pytest.mark.parametrize("real", [True, False])
def test_a_large_draw_is_gaussian_and_white_on_any_thread_count(real):
    draws = []
    for threads in (1, None):
        set_threads(threads)
        draws.append(mimo.rayleigh(4099, 33, 32, np.random.default_rng(0), real))
    assert np.array_equal(*draws)
    assert (draws[0].shape, draws[0].dtype) == ((4099, 33, 32), "f4" if real else "c8")
    entries = draws[0].view("f4").ravel()[-(1 << 20) :] * (2 - real) ** 0.5
    assert stats.kstest(entries, "norm").pvalue > 1e-3
    for values in (entries, entries**2 - 1):
        correlations = np.fft.irfft(abs(np.fft.rfft(values)) ** 2)
        assert abs(correlations[1:]).max() < 7e-3 * correlations[0]  # 7 standard errors


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "16qam", "64qam"])
@pytest.mark.parametrize("dtype", [np.uint8, bool, float])
def test_symbols_of_bits_are_the_symbols_that_carry_them(rng, name, dtype):
    constellation = Constellation(name)
    indices = rng.integers(len(constellation.levels), size=(7, 3 * constellation.axes))
    bits = constellation.bits(indices).astype(dtype)
    np.testing.assert_array_equal(constellation.symbols(bits), constellation.symbols(indices))


@pytest.mark.parametrize(
    "values", [[0, 1, 1, 0], [[0, 4]], [[0, -1]], [[0, 1, 2]], [[[0, 1]]], np.tile([0, 1], (8, 4))]
)
def test_what_is_neither_bits_nor_indices_is_refused(values):
    with pytest.raises(InputError, match="bits"):
        Constellation("16qam").symbols(values)
