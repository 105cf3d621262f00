"""The radio's model and its calibration. The impaired radios here are written out by hand."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from kdcs_lite import export, mimo
from kdcs_lite.errors import InputError, MisfitError
from kdcs_lite.mimo import radio_fit
from kdcs_lite.mimo.radio import real_matrix, real_vector, times

GAIN_DB, PHASE = np.array([2, -1.5, 0.5, -1]), np.array([14, -9, 4, -11])
IQ_DB, SKEW = np.array([1, -0.6, 0.3, -1.2]), np.array([-5, 3, 7, -2])


def gaussian(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def transmit(x):
    n = x.shape[-1]
    half = 10 ** (IQ_DB[:n] / 40) * np.exp(-0.5j * np.radians(SKEW[:n]))
    g = 10 ** (GAIN_DB[:n] / 20) * np.exp(1j * np.radians(PHASE[:n]))
    return g * (half * x.real + 1j * x.imag / half)


def receive(u):
    n = u.shape[-1]
    u = u * 10 ** (-GAIN_DB[:n] / 20) * np.exp(1j * np.radians(PHASE[::-1][:n]))
    return 1.1 * u.real + 1j * (u * np.exp(0.08j)).imag


def draw(count, modulation="16qam", V=0.03, shape=(4, 4), radio="after", seed=0, H=None):
    rng, c = np.random.default_rng(seed), mimo.Constellation.of(modulation)
    H = gaussian(rng, count, *shape) if H is None else H
    bits = rng.integers(2, size=(count, shape[1], c.bits_per_symbol))
    x, w = c.symbols(bits), V**0.5 * gaussian(rng, count, shape[0])
    if radio is None:
        return H, times(H, x) + w, x, bits
    u = times(H, transmit(x))
    return H, receive(u + w) if radio == "before" else receive(u) + w, x, bits


@pytest.fixture(scope="module")
def radio():
    H, y, x, _ = draw(200)
    return mimo.calibrate(H, y, "16qam", 0.03, sent=x)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    ("modulation", "V", "shape", "noise"),
    [
        ("bpsk", 0.7, (2, 3), "after"),
        ("8psk", 0.05, (3, 2), "before"),
        ("256qam", 0.002, (4, 4), "before"),
        (3 * np.array([1, 2j, -1, -2j]), 6.0, (3, 2), "after"),
    ],
)
def test_a_calibrated_radio_errs_like_an_ideal_one(modulation, V, shape, noise, known):
    H, y, x, _ = draw(100 if known else 500, modulation, V, shape, noise)
    found = mimo.calibrate(H, y, modulation, V, sent=x if known else None)
    errors = []
    for kind, calibration in ((None, None), (noise, found)):
        H, y, _, bits = draw(2000, modulation, V, shape, kind, seed=1)
        result = mimo.detect(H, y, modulation, V, detector="ep", calibration=calibration)
        errors.append(np.sum(result.bits != bits))
    assert errors[0] > 30
    assert errors[1] < 1.5 * errors[0]


def test_the_report_has_the_engineers_units(radio, tmp_path):
    radio.save(tmp_path / "c.npz")
    loaded = mimo.Radio.load(tmp_path / "c.npz")
    tx, rx = loaded.antennas("tx"), loaded.antennas("rx")
    assert np.ptp(tx["gain_db"] - GAIN_DB) < 0.2 > np.ptp(rx["gain_db"] + GAIN_DB)
    assert np.ptp(tx["phase_deg"] - PHASE) < 1.5 > np.ptp(rx["phase_deg"] - PHASE[::-1])
    assert abs(tx["iq_db"] - IQ_DB).max() < 0.3 > abs(rx["iq_db"] - 20 * np.log10(1.1)).max()
    assert abs(tx["iq_deg"] - SKEW).max() < 1.5 > abs(rx["iq_deg"] + np.degrees(0.08)).max()
    g, cos = 10 ** (tx["iq_db"] / 20), np.cos(np.radians(tx["iq_deg"]))
    rejection = (1 + g**2 + 2 * g * cos) / (1 + g**2 - 2 * g * cos)
    assert np.allclose(tx["image_rejection_db"], 10 * np.log10(rejection))
    assert loaded.findings["chosen"] == "gain, phase and IQ"
    assert str(loaded) == str(radio)


@pytest.mark.parametrize("noise", ["before", "after"])
def test_it_finds_where_the_noise_enters(noise):
    H, y, x, _ = draw(1000, radio=noise)
    before, after = mimo.calibrate(H, y, "16qam", 0.03, sent=x).noise
    assert before / (before + after) == pytest.approx(float(noise == "before"), abs=0.2)


@pytest.mark.parametrize("known", [True, False])
def test_an_ideal_radio_is_left_alone(known):
    H, y, x, _ = draw(300, radio=None, shape=(2, 2))
    found = mimo.calibrate(H, y, "16qam", 0.03, sent=x if known else None)
    plain, calibrated = (mimo.detect(H, y, "16qam", 0.03, calibration=c) for c in (None, found))
    assert np.array_equal(plain.llr, calibrated.llr)


def test_coupling_is_found_without_the_symbols():
    true = mimo.Radio.random(3, 3, coupling_db=-20, seed=1)
    r = mimo.simulate(mimo.Link(3, 3, "16qam", "receive"), 500, 24, true)
    found = mimo.calibrate(r.H, r.y, "16qam", r.noise_var)
    for end in ("rx", "tx"):
        assert np.allclose(found.antennas(end)["coupling_db"], -20, atol=1)


def test_an_axis_that_settled_a_level_off_is_set_free():
    H, y, _, _ = draw(300, "256qam", 2e-4, (4, 2), radio=None)
    V, c = np.full(300, 2e-4), mimo.Constellation("256qam")
    data = radio_fit.Vectors(real_matrix(H), real_vector(y), V, 0 * V, None, c)
    T = np.eye(4)
    T[0, 2] = 0.13
    found = radio_fit.fit(mimo.Radio(np.eye(8), T), data, 0)
    assert abs(found.antennas("tx")["iq_deg"]).max() < 0.3


def test_soft_bits_equal_the_exact_posterior(rng):
    radio = replace(mimo.Radio.random(2, 3, gain_db=3, coupling_db=-15), noise=(0.7, 0.5))
    H, V = gaussian(rng, 20, 3, 2), rng.uniform(0.2, 0.6, 20)
    bits = np.array([*itertools.product((0, 1), repeat=4)])
    x = mimo.Constellation("qpsk").modulate(bits)
    y = radio.read(H, x[rng.integers(16, size=20)], V, 0 * V, rng)
    S = (0.7 * radio.R @ radio.R.T + 0.5 * np.eye(6)) / 2
    llr = mimo.detect(H, y, "qpsk", V, detector="ml", calibration=radio).llr.reshape(20, 4)
    for i in range(20):
        means = real_vector(x) @ (radio.R @ real_matrix(H[i]) @ radio.T).T
        log_p = stats.multivariate_normal(real_vector(y[i]), V[i] * S).logpdf(means)
        one, zero = (special.logsumexp(log_p[:, None], 0, b=bits == b) for b in (1, 0))
        assert np.allclose(llr[i], one - zero, atol=1e-3)


def test_the_score_is_the_likelihoods_gradient(rng):
    radio, (H, y, _, _) = mimo.Radio.random(2, 3, coupling_db=-10), draw(6, shape=(3, 2))
    V, c = np.full(6, 0.3), mimo.Constellation("16qam")
    data = radio_fit.Vectors(real_matrix(H), real_vector(y), V, 0 * V, None, c)

    def log_p(change):
        B = (radio.R + change[:6, :6]) @ data.H @ (radio.T + change[6:, 6:])
        laws = (stats.multivariate_normal(cov=(b @ b.T + 0.3 * np.eye(6)) / 2) for b in B)
        return sum(law.logpdf(v) for law, v in zip(laws, data.y, strict=True))

    own = radio_fit.log_likelihood(radio, data, gaussian=True).sum() - 18 * np.log(2 * np.pi)
    assert own == pytest.approx(log_p(np.zeros((10, 10))))
    entries, p = np.indices((10, 10)).reshape(2, -1), radio_fit.posterior(radio, data)
    gradient, _ = radio_fit.score(radio, data, p, np.ones(6), *entries)
    step = 1e-6 * rng.normal(size=(10, 10)) * np.equal.outer(*[np.arange(10) < 6] * 2)
    assert gradient @ step.ravel() == pytest.approx((log_p(step) - log_p(-step)) / 2, rel=1e-5)


def test_eps_likelihood_is_exact_for_one_transmitter():
    (H, y, _, _), V, c = draw(9, shape=(2, 1)), np.full(9, 0.2), mimo.Constellation("16qam")
    data = radio_fit.Vectors(real_matrix(H), real_vector(y), V, 0 * V, None, c)
    x = np.add.outer(c.levels, 1j * c.levels).ravel()
    exact = np.log(np.exp(-np.sum(abs(y[..., None] - H * x) ** 2, 1) / 0.2).mean(1) / 0.1**2)
    assert np.allclose(radio_fit.log_likelihood(mimo.Radio.ideal(1, 2), data), exact)


@settings(max_examples=6)
@given(st.integers(-9, 9), st.integers(-9, 9))
def test_units_change_nothing(of_H, of_y):
    (H, y, x, _), a, b = draw(30, shape=(2, 2)), 10.0**of_H, 10.0**of_y
    llr = []
    for arguments in ((H, y, "16qam", 0.03), (a * H, b * y, "16qam", 0.03 * b**2)):
        found = mimo.calibrate(*arguments, sent=x)
        llr.append(mimo.detect(*arguments, detector="lmmse", calibration=found).llr)
    assert np.allclose(*llr, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("factor", [0.2, 6])
def test_a_wrong_noise_variance_is_named_and_put_right(factor, radio):
    H, y, x, _ = draw(200)
    found = mimo.calibrate(H, y, "16qam", 0.03 * factor, sent=x)
    assert found.findings["misstated"][1] == pytest.approx(0.03, rel=0.1)
    right = mimo.detect(H, y, "16qam", 0.03, detector="lmmse", calibration=radio).llr
    for V in (0.03, 0.03 * factor):
        result = mimo.detect(H, y, "16qam", V, detector="lmmse", calibration=found)
        assert np.median(result.llr / right) == pytest.approx(1, abs=0.1)
        assert "was stated as" in result.fit.notes[0]


@pytest.mark.parametrize("detector", ["auto", "zf", "lmmse", "ep", "kbest"])
def test_a_grid_with_shared_channels_equals_its_rows(radio, detector, rng):
    H = gaussian(rng, 3, 2, 1, 4, 4)
    rows, y, _, _ = draw(30, H=np.broadcast_to(H, (3, 2, 5, 4, 4)).reshape(30, 4, 4))
    options = {"detector": detector, "calibration": radio}
    grid = mimo.detect(H, y.reshape(3, 2, 5, 4), "16qam", 0.03, **options)
    flat = mimo.detect(rows, y, "16qam", 0.03, **options)
    assert np.allclose(grid.llr.reshape(flat.llr.shape), flat.llr, rtol=1e-3, atol=1e-3)


def test_a_covariance_goes_with_a_calibration(radio, rng):
    (H, y, _, bits), v = draw(300), gaussian(rng, 4)
    S = 0.03 * np.eye(4) + 30 * np.outer(v, v.conj())
    y = y + 30**0.5 * gaussian(rng, 300, 1) * v
    result = mimo.detect(H, y, "16qam", noise_cov=S, calibration=radio)
    assert np.mean(result.bits != bits) < 0.08
    assert 0.7 < result.fit.residual.mean() < 1.2


def test_outliers_bits_and_one_fixed_channel(rng):
    H, y, _, bits = draw(300, H=gaussian(rng, 4, 4))
    y[::25] += 5 * gaussian(rng, 12, 4)
    found = mimo.calibrate(H, y, "16qam", 0.03, sent=bits)
    assert abs(found.antennas("tx")["iq_db"] - IQ_DB).max() < 0.4
    assert "misstated" not in found.findings
    assert "may not hold for other channels" in str(found)


def test_any_phases_need_known_symbols():
    H, y, x, _ = draw(200)
    y = y * np.exp([0j, 2j, 4j, 1j])
    with pytest.raises(MisfitError, match="multiple of 90°"):
        mimo.calibrate(H, y, "16qam", 0.03)
    found = mimo.calibrate(H, y, "16qam", 0.03, sent=x * [1, 1j, -1, 1])
    symbols = mimo.detect(H, y, "16qam", 0.03, calibration=found).symbols
    assert np.isclose(symbols, x * [1, 1j, -1, 1]).mean() > 0.98


def test_bad_recordings_are_refused(radio):
    H, y, x, _ = draw(200, shape=(4, 2))
    for changes, cause in (
        ({"sent": x[::-1]}, "same order"),
        ({"sent": None, "H": H[::-1]}, "same order"),
        ({"sent": None, "modulation": "qpsk"}, "modulation"),
        ({"sent": x * 10**0.5}, "mean energy"),
        ({"sent": x[1:]}, r"must be \(200, 2\)"),
        ({"sent": x.real}, "must be complex"),
        ({"sent": x * [1, np.nan]}, "non-finite"),
        ({"y": 0 * y}, "at least 10"),
        ({"noise_var": -1}, "negative"),
    ):
        given = {"H": H, "y": y, "modulation": "16qam", "noise_var": 0.03, "sent": x}
        with pytest.raises(InputError, match=cause):
            mimo.calibrate(**given | changes)
    with pytest.raises(InputError, match="is for a complex link of 4 rx and 4 tx"):
        mimo.detect(H, y, "16qam", 0.03, calibration=radio)


def test_a_real_link():
    link = mimo.Link(3, 4, "bpsk", "receive", real=True)
    true = mimo.Radio.random(3, 4, gain_db=4, real=True)
    r = mimo.simulate(link, 500, 14, true)
    found = mimo.calibrate(r.H, r.y, "bpsk", r.noise_var)
    assert np.allclose(found.antennas("rx")["gain_db"], true.antennas("rx")["gain_db"], atol=0.4)
    result = mimo.detect(r.H, r.y, "bpsk", r.noise_var, calibration=found)
    assert result.fit.residual.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("known", [True, False])
def test_a_model_learns_from_a_recording_and_keeps_its_radio(known, tmp_path):
    H, y, x, _ = draw(300, shape=(2, 2))
    recipe = replace(mimo.PRESETS["ep"], network=mimo.EP(3), batch=100)
    recording = mimo.Recording(H, y, "16qam", 0.03, sent=x if known else None)
    mimo.train(recording, preset=recipe, steps=20).save(tmp_path / "m.npz")
    model, (H, y, _, bits) = mimo.Model.load(tmp_path / "m.npz"), draw(2000, shape=(2, 2), seed=1)
    own = mimo.detect(H, y, "16qam", 0.03, detector=model)
    plain = mimo.detect(H, y, "16qam", 0.03, detector="lmmse", calibration=model.calibration)
    assert np.sum(own.bits != bits) < 0.9 * np.sum(plain.bits != bits)
    with pytest.raises(InputError, match="calibration"):
        export.rounded(model, 8)
