import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from kdcs_lite import MisfitError, mimo
from kdcs_lite.mimo.searches import Received
from kdcs_lite.operators import gaussian_noise


def link(rng, rx=4, tx=4, modulation="16qam", V=0.01, count=60, E=0.0, gain=1.0):
    constellation, H = mimo.Constellation(modulation), mimo.rayleigh(count, rx, tx, rng)
    x = constellation.symbols(rng.integers(2, size=(count, tx, constellation.bits_per_symbol)))
    true = gain * H + E**0.5 * gaussian_noise(H.shape, rng, complex)
    return H, (true @ x[..., None])[..., 0] + V**0.5 * gaussian_noise((count, rx), rng, complex), x


def test_the_fit_is_each_residual_over_its_variance(rng):
    H, y, _ = link(rng, 6, 2, V=0.05, E=0.02, count=400)
    found = mimo.detect(H, y, "16qam", 0.05, 0.02)
    r = y - (H @ found.symbols[..., None])[..., 0]
    variance = 0.05 + 0.02 * np.sum(abs(found.symbols) ** 2, axis=1)
    np.testing.assert_allclose(found.fit.residual, np.mean(abs(r) ** 2, 1) / variance, rtol=5e-3)
    assert found.fit.residual.mean() == pytest.approx(1, abs=0.06)
    assert found.fit.ok


@pytest.mark.parametrize("detector", ["auto", "lmmse"])
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda H, y: (H.mT, y, "16qam", 0.01), "H transposed:"),
        (lambda H, y: (H.mT, y, "16qam", 0.0001), "H transposed:"),
        (lambda H, y: (H.conj(), y, "16qam", 0.01), "fit H conjugated"),
        (lambda H, y: (H, y.conj(), "16qam", 0.01), r"fit H conjugated \(or y"),
        (lambda H, y: (H.mT.conj(), y, "16qam", 0.01), "transposed and conjugated"),
        (lambda H, y: (H / 10**0.5, y, "16qam", 0.01), "unscaled symbols.* by 3.1623"),
        (lambda H, y: (H * 50, y, "16qam", 0.01), r"multiply H by 0\.0(2|199)"),
        (lambda H, y: (H, y, "qpsk", 0.01), 'modulation="16qam"'),
        (lambda H, y: (H, y, "64qam", 0.01), 'modulation="16qam"'),
        (lambda H, y: (H, y, "16qam", 0.1), "standard deviation"),
        (lambda H, y: (1e3 * H, 1e3 * y, "16qam", 100), "standard deviation"),
        (lambda H, y: (H, y, "16qam", 26), "in dB"),
        (lambda H, y: (H, y, "16qam", 0), r"variance of about 0\.0(1|09|08)"),
        (lambda H, y: (H[1:], y[:-1], "16qam", 0.01), "vector i fits channel i-1"),
        (lambda H, y: (H[::-1], y, "16qam", 0.01), "same order"),
    ],
)
def test_the_usual_mistakes_are_named(rng, mistake, cause, detector):
    H, y, _ = link(rng)
    with pytest.raises(MisfitError, match=f"{cause}.*force=True"):
        mimo.detect(*mistake(H, y), detector=detector)


@pytest.mark.parametrize(("size", "modulation"), [(2, "qpsk"), (8, "16qam")])
def test_one_vector_is_judged_by_itself(rng, size, modulation):
    H, y, _ = link(rng, size, size, modulation, 1e-4, count=1)
    with pytest.raises(MisfitError, match="H transposed:"):
        mimo.detect(H[0].T, y[0], modulation, 1e-4)


@pytest.mark.parametrize(("size", "detector"), [(2, "zf"), (12, "ep")])
def test_a_few_bad_vectors_are_found_among_good_ones(rng, size, detector):
    H, y, _ = link(rng, size, size, count=500)
    y[[7, 300]] *= 30
    y[2, 0] = np.nan
    with pytest.warns(UserWarning, match="left out"):
        fit = mimo.detect(H, y, "16qam", 0.01, 0, detector, True, force=True).fit
    assert np.flatnonzero(~fit.passed).tolist() == [7, 300]
    assert np.flatnonzero(np.isnan(fit.residual)).tolist() == [2]
    assert "in 2 of 500 vectors (7, 300," in fit.notes[0]


@given(
    st.sampled_from([(1, 1), (2, 2), (4, 4), (8, 3), (2, 5), (10, 10)]),
    st.sampled_from(["bpsk", "qpsk", "16qam", "64qam"]),
    st.sampled_from([0, 1e-5, 0.01, 0.3, 50]),
    st.sampled_from([0, 0, 0.05]),
    st.sampled_from([1, 5, 80]),
    st.sampled_from(["auto", "lmmse", "ep"]),
)
def test_a_right_setup_passes_however_poor_the_detector(size, modulation, V, E, count, detector):
    H, y, _ = link(np.random.default_rng(count), *size, modulation, V, count, E)
    assert mimo.detect(H, y, modulation, V, E, detector).fit.ok


@pytest.mark.parametrize(("true", "stated"), [(0.02, 0.01), (0.001, 0.01), (0, 0.01), (0, 20)])
def test_a_rough_or_cautious_variance_passes(rng, true, stated):
    H, y, _ = link(rng, 8, 4, V=true, count=300)
    assert mimo.detect(H, y, "16qam", stated).fit.ok


def test_a_file_of_few_digits_passes_as_free_of_noise(rng):
    H, y, x = link(rng, V=0)
    assert np.array_equal(mimo.detect(H.round(3), y.round(3), "16qam", 0).symbols, x)


def test_the_bound_is_below_the_least_residual_and_sees_a_gross_misfit(rng):
    H, y, _ = link(rng, 9, 9, "qpsk", 0.1, 6, gain=4)
    received = Received(H, y, np.full(6, 0.1), np.zeros(6), mimo.Constellation("qpsk"))
    bound, least = received.lower_bound(), received.search("ml")[0]
    assert (bound <= least).all()
    assert (bound > 0.5 * least).all()


def test_a_model_is_refused_only_where_it_fails_and_did_not_train(rng):
    tall = mimo.Link(2, 8, "qpsk", "receive")
    recipe = mimo.Recipe(mimo.DetNet(6), mimo.PRESETS["ep"].schedule, 200, 150)
    model = mimo.train(tall, (8, 14), preset=recipe)
    H, y, _ = link(rng, 8, 2, "qpsk", 0.2, 300)
    assert mimo.detect(H, y, "qpsk", 0.2, detector=model).fit.ok
    H = mimo.rayleigh(300, 2, 2, rng, correlation=0.95)
    y = H @ np.array([1 + 1j, -1 - 1j]) / 2**0.5
    with pytest.raises(MisfitError, match=r"trained on another link \(2 tx, 8 rx"):
        mimo.detect(H, y, "qpsk", 1e-6, detector=model)


def test_the_command_refuses_in_its_own_terms_unless_forced(rng, kdcs, tmp_path):
    H, y, x = link(rng, 2, 2, V=1e-4, count=40)
    savemat("link.mat", {"H": H, "pathGains": H.mT, "y": y})
    command = "mimo detect --received link.mat:y --modulation 16qam --noise-var 0.0001 --out o.npz"
    printed = kdcs(f"{command} --channels link.mat:pathGains", 2)
    assert all(words in printed for words in ("H transposed", "--axes", "--force"))
    assert not (tmp_path / "o.npz").exists()
    assert "H transposed" in kdcs(f"{command} --channels link.mat:pathGains --force")
    assert not np.load("o.npz")["passed"].any()
    kdcs(f"{command} --channels link.mat:pathGains --axes count,tx,rx")
    assert np.array_equal(np.load("o.npz")["symbols"], x)
    assert np.load("o.npz")["residual"].mean() == pytest.approx(1, abs=0.3)
