"""Each family of patterns as a lab uses it: frames out, exposures in, and the usual mistakes."""

import numpy as np
import pytest
from scipy.fft import dctn
from scipy.io import savemat
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter

from kdcs_lite import spc
from kdcs_lite.cli import spc_options
from kdcs_lite.cli.main import main
from kdcs_lite.errors import AmbiguityError, InputError, MisfitError
from kdcs_lite.operators import FAMILIES
from kdcs_lite.spc import Camera, Layout, prepare_readings


def scene(size, seed=0):
    """Flat regions on a smooth ground, in [0, 1]."""
    rng = np.random.default_rng(seed)
    regions, ground = (gaussian_filter(rng.normal(size=size), 3) for _ in range(2))
    return 0.5 * (regions > 0) + 0.5 * (ground - ground.min()) / np.ptp(ground)


def textbook_exposures(x, frequencies, degrees):
    i, j = np.indices(x.shape)
    thetas = [2 * np.pi * (u * i / x.shape[0] + v * j / x.shape[1]) for u, v in frequencies]
    return np.array(
        [[np.sum(x * (0.5 + 0.5 * np.cos(t + p))) for p in np.radians(degrees)] for t in thetas]
    )


def linear(raw, camera, **layout):
    return spc.reconstruct(prepare_readings(raw, camera, Layout(**layout)), camera, "linear")[0]


X = scene((32, 32))
FOURIER = Camera.from_family("fourier", 32, count=150)
FOUR, THREE = (
    textbook_exposures(X, FOURIER.patterns.listing(), np.arange(N) * 360 / N) for N in (4, 3)
)


@pytest.mark.parametrize("degrees", [[0, 120, 240], [0, 90, 180, 270], [0, 180, -90, 90]])
@pytest.mark.parametrize("size", [(12, 10), (9, 11)])
def test_phase_steps_give_the_picture_whatever_the_background(degrees, size):
    x, camera = scene(size), Camera.from_family("fourier", size)
    D = textbook_exposures(x, camera.patterns.listing(), degrees)
    np.testing.assert_allclose(camera.read(x, phases=degrees)[0], D.ravel(), atol=1e-4)
    shown = np.array(list(spc.frames(camera, phases=degrees))) / 255
    np.testing.assert_allclose(np.tensordot(shown, x, 2), D.ravel(), atol=x.sum() / 500)
    for stored in (D.ravel(), D, D.T):
        np.testing.assert_allclose(linear(stored + 7, camera, phases=degrees), x, atol=1e-9)


def test_fourier_readings_need_no_layout_where_their_length_or_type_tells():
    expected = linear(FOURIER.patterns.forward(X.ravel()), FOURIER)
    F = np.fft.fft2(X)
    for raw in (FOUR.ravel(), THREE.ravel(), FOUR, F[*FOURIER.patterns.listing().T], F):
        np.testing.assert_allclose(linear(raw, FOURIER), expected, atol=1e-9)


@pytest.mark.parametrize("N", [3, 4])
def test_the_sums_of_phase_steps_show_noise_drift_and_dropouts(N):
    camera = Camera.from_family("fourier", 32)
    D = camera.simulated(noise=0.5).read(X, phases=N)[0]
    error = prepare_readings(D, camera).values - camera.read(X)
    assert error.std() == pytest.approx(0.5, rel=0.1)
    D = D * np.repeat(np.linspace(1, 0.9, len(D) // N), N)
    D[100 * N + 1] = 0
    readings = prepare_readings(D, camera, correct_drift=True, skip_dropouts=True)
    assert np.array_equal(~readings.valid[0], camera.patterns.entries == 100)
    assert readings.noise[0, 0] == pytest.approx(0.5, rel=0.15)
    assert np.std((readings.values - camera.read(X))[readings.valid]) < 0.6


@pytest.mark.parametrize("family", ["fourier", "cosine"])
def test_dithered_frames_read_as_grey_ones_do(family):
    x, camera = scene((16, 16)), Camera.from_family(family, 16, count=40)
    shown = np.array(list(spc.frames(camera, device=(64, 64), levels="dithered")))
    assert set(np.unique(shown)) == {0, 1}
    raw = np.tensordot(shown, np.kron(x, np.ones((4, 4)) / 16), 2)
    picture = linear(raw, camera, pairs="interleaved" if family == "cosine" else None)
    assert np.std(picture - linear(camera.read(x), camera)) < 0.02
    with pytest.raises(InputError, match="larger `device`"):
        spc.frames(camera, levels="dithered")


@pytest.mark.parametrize("family", ["fourier", "cosine", "scrambled"])
def test_one_exposure_of_each_signed_pattern_is_enough(family):
    x, camera = scene((8, 8)), Camera.from_family(family, 8)
    patterns = np.array(list(spc.frames(camera, "signed")))
    readings = prepare_readings(np.tensordot((1 + patterns) / 2, x), camera, masks="01")
    np.testing.assert_allclose(spc.reconstruct(readings, camera, "linear")[0], x, atol=1e-5)


def tables():
    H = hadamard(32)
    walsh = H[np.argsort(np.count_nonzero(np.diff(H), axis=1))]
    i, j = np.indices((32, 32))
    low, disc = i + j < 20, np.hypot(i - 16, j - 16) < 9
    centred = np.fft.fftshift(np.fft.fft2(X))
    picture = np.fft.ifft2(np.fft.ifftshift(centred * disc)).real
    yield "fourier", "readings", centred * disc, picture
    yield "fourier", "readings", np.where(disc & (i >= 16), centred, np.nan), picture
    yield "fourier", "orthonormal", np.fft.ifftshift(centred * disc * (j <= 16)) / 32, picture
    yield "fourier", "readings", np.fft.rfft2(X), X
    C = dctn(np.eye(32), axes=0, norm="ortho")
    yield "cosine", "orthonormal", C @ X @ C.T * low, C.T @ (C @ X @ C.T * low) @ C
    yield "cosine", "readings", dctn(X) / 4, X
    picture = walsh.T @ (walsh @ X @ walsh.T * low) @ walsh / 1024
    yield "hadamard", "readings", np.where(low, walsh @ X @ walsh.T, np.nan), picture
    yield "hadamard", "orthonormal", H @ picture @ H / 32, picture


@pytest.mark.parametrize(("family", "scale", "table", "picture"), list(tables()))
def test_a_table_of_coefficients_gives_its_inverse_transform(family, scale, table, picture):
    camera = Camera.from_family(family, 32)
    np.testing.assert_allclose(linear(table, camera, spectrum=scale), picture, atol=1e-9)
    colour = linear(table[..., None] * [1, 2, 3], camera, spectrum=scale)
    np.testing.assert_allclose(colour[..., 2], 3 * picture, atol=1e-9)


def test_a_table_of_exposures_and_one_whose_order_is_in_doubt():
    x, camera = scene((8, 6)), Camera.from_family("fourier", (8, 6))
    D = textbook_exposures(x, np.ndindex(8, 6), [0, 120, 240]).reshape(8, 6, 3)
    np.testing.assert_allclose(linear(D, camera, spectrum="readings", phases=3), x, atol=1e-9)
    star = np.eye(1, 48, 15).reshape(8, 6)
    with pytest.raises(AmbiguityError, match="spectrum_order"):
        linear(np.fft.fft2(star), camera)
    named = linear(np.fft.fft2(star), camera, spectrum="readings", spectrum_order="corner")
    np.testing.assert_allclose(named, star, atol=1e-9)


HADAMARD, COSINE, SCRAMBLED = (
    Camera.from_family(name, 32, count=300) for name in ("hadamard", "cosine", "scrambled")
)
WHOLE = Camera.from_family("fourier", 32)


@pytest.mark.parametrize(
    ("raw", "camera", "layout", "advice"),
    [
        (FOUR.ravel(), WHOLE, {"phases": 3}, "phases=4"),
        (THREE.ravel()[:444], WHOLE, {"phases": 4}, "phases=3"),
        (FOUR.ravel(), WHOLE, {}, "phases=4"),
        (FOUR[:, [0, 2, 1, 3]], FOURIER, {"phases": 4}, r"\[0, 180, 90, 270\]"),
        (FOUR.ravel(), HADAMARD, {"pairs": "interleaved"}, 'family="fourier" and phases=4'),
        (THREE.ravel(), COSINE, {"pairs": "interleaved"}, 'family="fourier" and phases=3'),
        (SCRAMBLED.read(X), HADAMARD, {}, 'family="scrambled"'),
        (HADAMARD.read(X), SCRAMBLED, {}, 'family="hadamard"'),
        (HADAMARD.read(X), COSINE, {}, 'family="hadamard"'),
        (np.r_[FOUR[5, :1], FOUR.ravel()[:-1]], FOURIER, {"phases": 4}, "offset=1"),
        (COSINE.read(X), WHOLE, {}, 'family="cosine"'),
        (COSINE.read(X), Camera.from_family("cosine", 32, "circular"), {}, "zigzag order"),
        (WHOLE.read(X), Camera.from_family("fourier", 32, "square"), {}, "circular order"),
    ],
)
def test_the_usual_mistakes_are_named(raw, camera, layout, advice):
    with pytest.raises(MisfitError, match=advice):
        spc.reconstruct(prepare_readings(raw, camera, Layout(**layout)), camera, "tikhonov")


BLOCKS = Camera.of((20, 27), np.random.default_rng(0).choice([-1, 1], (24, 64)), block=8)


@pytest.mark.parametrize(
    ("length", "camera", "layout", "counts"),
    [
        (900, FOURIER, {}, "450 values at 3 steps, and 600 at 4.*300 with phases=3, or 225 with"),
        (450, FOURIER, {"phases": 4}, "150 with phases=3"),
        (800, COSINE, {}, "800 patterns, or 400 in pairs"),
        (120, BLOCKS, {}, "12 blocks of 24 rows give 288.*5 blocks, or a matrix of 10 rows"),
    ],
)
def test_a_file_that_cannot_fit_gets_the_counts_that_would(length, camera, layout, counts):
    with pytest.raises(InputError, match=counts):
        prepare_readings(np.ones(length), camera, Layout(**layout))


def test_blocks_show_their_patterns_together():
    x = scene((20, 27))
    shown = np.pad(np.array(list(spc.frames(BLOCKS))) * x, ((0, 0), (0, 4), (0, 5)))
    by_detector = shown.reshape(48, 3, 8, 4, 8).sum(axis=(2, 4)).reshape(48, 12)
    readings = prepare_readings(by_detector, BLOCKS, Layout("interleaved", keep=10))
    np.testing.assert_allclose(readings.values, BLOCKS.read(x), atol=1e-5)
    assert np.array_equal(readings.valid.reshape(12, 24), np.tile(np.arange(24) < 10, (12, 1)))


def test_a_block_has_the_photon_noise_of_its_own_light():
    camera = Camera.of(32, hadamard(64)[1:33], block=8)
    y = camera.simulated(photons=10).read(np.ones((8, 32, 32)))
    assert y.var() == pytest.approx(64 / 10, rel=0.1)


def test_a_detector_that_bends_under_the_first_frames_raises_no_alarm():
    camera = Camera.from_family("cosine", 32, count=100)
    pairs = np.tensordot(np.array(list(spc.frames(camera))) / 255, X)
    for raw, shown, layout in ((pairs, camera, "interleaved"), (FOUR.flatten(), FOURIER, None)):
        raw[:3] *= [0.95, 1, 1.05]
        assert prepare_readings(raw, shown, Layout(layout)).valid.all()


def test_a_flat_scene_passes_through_an_s_matrix():
    camera = Camera.from_family("s-matrix", (15, 17), count=127)
    assert spc.reconstruct(camera.read(np.full((15, 17), 0.3)), camera, "tikhonov").fit.ok


def test_the_command_line_offers_every_family_and_order():
    assert set(spc_options.FAMILIES) == set(FAMILIES)
    assert set(spc_options.ORDERS) == {order for f in FAMILIES.values() for order in f.orders}


@pytest.mark.parametrize(
    ("size", "patterns", "layout"),
    [
        ((14, 18), "--family fourier --count 70", "--phases 3"),
        ((14, 18), "--family cosine --count 120", ""),
        ((15, 17), "--family s-matrix --count 200", ""),
        ((16, 16), "--family scrambled --count 200", ""),
        ((14, 18), "--matrix phi.mat --block 8", ""),
    ],
)
def test_every_command_takes_every_family(tmp_path, monkeypatch, size, patterns, layout):
    monkeypatch.chdir(tmp_path)
    savemat("phi.mat", {"phi": np.random.default_rng(0).normal(size=(48, 64)).astype("f4")})
    scenes = np.array([scene(size, seed) for seed in range(40)])
    np.save("x.npy", scenes)
    np.save("one.npy", scenes[:1])
    patterns = f"--size {size[0]}x{size[1]} {patterns}"
    for command in (
        f"patterns {patterns} {layout} --levels grey --out frames.npy",
        f"simulate --images x.npy {patterns} {layout} --noise 0.01 --out y.npy",
        f"simulate --images one.npy {patterns} {layout} --noise 0.01 --out one.csv",
        f"reconstruct one.csv {patterns} {layout} --out plain.npy",
        f"calibrate --images x.npy --readings y.npy {patterns} {layout} --out camera.npz",
        f"reconstruct one.csv --calibration camera.npz {layout} --out calibrated.npy",
        "train --images x.npy --calibration camera.npz --steps 2 --out model.npz",
        f"reconstruct one.csv --model model.npz {layout} --out learned.npy",
    ):
        assert not main(["spc", *command.split()]), command
    for name in ("plain", "calibrated", "learned"):
        assert np.std(np.load(f"{name}.npy")[0] - scenes[0]) < 0.5 * scenes[0].std()
    if "family" in patterns:
        listed = patterns.partition(" --count")[0] + " --rows frames_rows.npy"
        main(f"spc reconstruct one.csv {listed} {layout} --out listed.npy".split())
        np.testing.assert_array_equal(np.load("listed.npy"), np.load("plain.npy"))


def test_a_stack_of_patterns_may_have_its_count_last(rng):
    patterns, x = rng.standard_normal((5, 3, 4)), rng.random((3, 4))
    camera = spc.Camera.of((3, 4), patterns.transpose(1, 2, 0))
    np.testing.assert_allclose(camera.read(x)[0], np.tensordot(patterns, x), atol=1e-5)
