"""Soft bits are as sure as they should be, and priors go in and come out as a decoder needs."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from kdcs_lite import InputError, mimo
from kdcs_lite.mimo import Constellation, Link
from kdcs_lite.mimo.classical import KBest
from kdcs_lite.mimo.soft_bits import information

STAR = np.array([1, 1j, -1, -1j, 2 + 2j, -2 + 2j, -2 - 1j, 3 - 2j]) / 2


def transmitted(link, snr, count, rng):
    H, indices = link.draw(count, rng)
    return link.receive(H, indices, snr, rng), link.constellation.bits(indices)


def soft_bits(detector, problem, constellation):
    decide = mimo.DETECTORS[detector] if isinstance(detector, str) else detector
    return constellation.llr(decide(problem, constellation).log_posterior)


def assert_honest(llr, bits):
    sure = abs(llr) > 5
    errors, predicted = np.sum((llr > 0)[sure] != bits[sure]), expit(-abs(llr[sure])).sum()
    assert sure.mean() > 0.02
    assert errors <= 2 * predicted + 3


@pytest.mark.parametrize(
    ("link", "snr"),
    [
        (Link(2, 2, "256qam", "receive", sigma=0.02), 34),
        (Link(4, 4, "8psk", "receive", correlation=0.7), 18),
        (Link(8, 8, "64qam", "receive"), 24),
        (Link(16, 16, "64qam", "receive", pilots=64), 19),
    ],
    ids=str,
)
def test_sure_bits_are_rarely_wrong_and_the_default_tells_most(rng, link, snr):
    (problem, bits), told = transmitted(link, snr, 6000 // link.tx, rng), {}
    for name in ("auto", "kbest", "ep", "lmmse"):
        llr = soft_bits(name, problem, link.constellation)
        assert_honest(llr, bits)
        told[name] = max(
            information(t * llr, bits).mean() for t in (0.8, 1, 1.25)[name == "auto" :]
        )
    assert told["auto"] > max(told.values()) - 0.003
    assert min(told["kbest"], told["ep"]) > told["lmmse"]


def test_the_defaults_guide_does_not_run_away_at_a_high_snr(rng):
    link = Link(32, 32, "qpsk", "receive")
    problem, bits = transmitted(link, 14, 600, rng)
    assert information(soft_bits("auto", problem, link.constellation), bits).mean() > 0.9999


def test_a_short_list_knows_what_it_has_dropped(rng):
    link = Link(4, 4, "16qam", "receive")
    problem, bits = transmitted(link, 16, 1500, rng)
    llrs = [soft_bits(d, problem, link.constellation) for d in ("lmmse", *map(KBest, (1, 4, 64)))]
    told = [information(llr, bits).mean() for llr in llrs]
    for llr in llrs:
        assert_honest(llr, bits)
    exact = information(soft_bits("ml", problem, link.constellation), bits).mean()
    assert told == sorted(told)
    assert told[-1] == pytest.approx(exact, abs=0.001)


@pytest.mark.parametrize("preset", ["ep", "detnet"])
def test_trained_detectors_stay_honest_away_from_their_snr(rng, preset):
    link, recipe = Link(4, 6, "qpsk", "receive", sigma=0.1), mimo.PRESETS[preset]
    network = replace(recipe.network, stages=6)
    recipe = replace(recipe, network=network, schedule=mimo.PRESETS["ep"].schedule, batch=100)
    model = mimo.train(link, (8, 12), preset=recipe, steps=60)
    for snr in (4, 10, 25):
        problem, bits = transmitted(link, snr, 4000, rng)
        llr, linear = (soft_bits(d, problem, link.constellation) for d in (model, "lmmse"))
        assert_honest(llr, bits)
        assert information(llr, bits).mean() > information(linear, bits).mean() - 0.02


@pytest.mark.parametrize("detector", ["ml", "kbest"])
@pytest.mark.parametrize(("modulation", "tx"), [("qpsk", 3), ("8psk", 2), (STAR, 2), ([0, 1], 5)])
def test_searches_with_priors_equal_brute_force(rng, detector, modulation, tx):
    constellation = Constellation.of(modulation)
    width = constellation.bits_per_symbol
    bits = np.array([*itertools.product((0, 1), repeat=tx * width)])
    x, prior = constellation.modulate(bits), 2 * rng.normal(size=(9, tx * width))
    H, y = mimo.rayleigh(9, 2, tx, rng).astype(complex), mimo.rayleigh(9, 2, 1, rng)[..., 0]
    found = mimo.detect(H, y, modulation, 0.4, 0.1, detector, prior=prior, force=True)
    s2 = 0.4 + 0.1 * np.sum(abs(x) ** 2, axis=1)
    score = prior @ bits.T - np.sum(abs(y[..., None] - H @ x.T) ** 2, 1) / s2 - 2 * np.log(s2)
    one, zero = (logsumexp(score[..., None], axis=1, b=bits == bit) for bit in (1, 0))
    np.testing.assert_allclose(found.llr.reshape(9, -1), one - zero - prior, atol=1e-5)
    np.testing.assert_allclose(found.symbols, x[score.argmax(axis=1)])


def test_lmmse_with_priors_cancels_the_others_means(rng):
    H, y, prior = rng.normal(size=(4, 3)), rng.normal(size=4), rng.normal(size=3)
    llr = mimo.detect(H, y, "bpsk", 0.5, detector="lmmse", prior=prior).llr.ravel()
    for i in range(3):
        others, mean = np.delete(H, i, axis=1), np.delete(-np.tanh(prior / 2), i)
        covariance = others * (1 - mean**2) @ others.T + 0.5 * np.eye(4)
        expected = -2 * H[:, i] @ np.linalg.solve(covariance, y - others @ mean)
        assert llr[i] == pytest.approx(expected)


@pytest.mark.parametrize("detector", ["auto", "ep", "lmmse"])
def test_extrinsic_bits_are_honest_and_gain_from_priors(rng, detector):
    H, bits = mimo.rayleigh(1000, 6, 6, rng), rng.integers(2, size=(1000, 6, 4))
    x, noise = Constellation("16qam").symbols(bits), mimo.rayleigh(1000, 6, 1, rng)
    y, told = (H @ x[..., None] + 0.3**0.5 * noise)[..., 0], []
    for spread in (0, 2, 5, np.inf):  # A true llr's mean is half its variance.
        prior = spread * ((bits - 0.5) * spread + rng.normal(size=bits.shape))
        llr = mimo.detect(H, y, "16qam", 0.3, detector=detector, prior=prior).llr
        assert_honest(llr, bits)
        told.append(information(llr, bits).mean())
    assert told[0] + 0.05 < told[1] < told[2] < told[3] + 0.002 < 0.95


def test_information_of_the_gaussian_channel():
    link = Link(1, 1, "bpsk", "ebn0", True, measured=np.ones((1, 1, 1), np.float32))
    # Rate ½ needs Eb/N0 = 0.187 dB, which is 3.01 dB less for each bit that is sent.
    for point in mimo.error_rates(link, {"ml": "ml"}, [0.187 - 3.01], errors=10_000):
        assert point.information == pytest.approx(0.5, abs=0.01)


def test_the_ber_command_reports_information_for_any_k(kdcs):
    command = "mimo ber --tx 5 --rx 5 --modulation 8psk --convention receive --snr 14 --out r"
    told = []
    for k in (1, 32):
        assert "information" in kdcs(f"{command} --detectors kbest lmmse --k {k}")
        told.append([p["information"] for p in json.loads(Path("r.json").read_text())["points"]])
    assert told[0][1] < told[0][0] < told[1][0] < told[1][2]


def test_ep_trains_for_psk_and_detnet_says_that_it_cannot():
    link = Link(2, 2, "8psk", "receive")
    history = mimo.train(link, (8, 14), steps=5).training["history"]
    assert 0 < history[-1]["validation"] < 0.1
    with pytest.raises(InputError, match="train ep for 8psk"):
        mimo.train(link, (8, 14), preset="detnet", steps=1)
