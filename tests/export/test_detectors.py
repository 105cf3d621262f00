"""Untrained detectors, and what single precision does to them."""

import numpy as np
import pytest
from exported import build, in_onnx_runtime, needs_compiler, through

from kdcs_lite import InputError, export, mimo

pytestmark = needs_compiler


def received(rng, modulation, rx, tx, variance, count=300):
    """The bits, the arguments of `detect`, the arrays that an export takes, and their records."""
    symbols = mimo.Constellation.of(modulation)
    bits = rng.integers(2, size=(count, tx, symbols.bits_per_symbol))
    H, noise = mimo.rayleigh(count, rx, tx, rng), variance**0.5 * mimo.rayleigh(count, rx, 1, rng)
    y = (H @ symbols.symbols(bits)[..., None] + noise)[..., 0].astype(np.complex64)
    V, E = np.full((2, count), [[variance], [variance / 10]], np.float32)
    arrays = [H[..., None].view(np.float32), y[..., None].view(np.float32), V, E]
    records = np.hstack([a.reshape(count, -1) for a in arrays])
    return bits, (H, y, modulation, V, E), arrays, records


@pytest.mark.parametrize(("name", "modulation"), [("ep", "16qam"), ("lmmse", "8psk")])
def test_untrained_detectors_equal_detect(kdcs, rng, name, modulation):
    _, given, arrays, records = received(rng, modulation, 4, 4, 0.05)
    expected = mimo.detect(*given, detector=name, force=True).llr
    command = f"export {name} --modulation {modulation} --rx 4 --tx 4"
    kdcs(f"{command} --out d.onnx")
    np.testing.assert_allclose(in_onnx_runtime("d.onnx", *arrays)[0], expected, 0, 1e-4)
    assert "in double" in kdcs(f"{command} --precision double --out c")
    np.testing.assert_allclose(through(build("c"), records), expected.ravel(), 0, 1e-4)
    assert "in float" in kdcs(f"{command} --out c")
    single = through(build("c"), records)  # -Wdouble-promotion shows that nothing is in double.
    np.testing.assert_allclose(single, expected.ravel(), 1e-3, 1e-3)
    np.testing.assert_array_equal(single > 0, expected.ravel() > 0)


@pytest.mark.parametrize("name", ["ep", "lmmse"])
def test_single_precision_decides_a_singular_system_with_no_noise(tmp_path, rng, name):
    bits, given, _, records = received(rng, "qpsk", 2, 4, 0.0)
    export.to_c(export.detector(name, "qpsk", rx=2, tx=4)).save(tmp_path)
    ours = np.sum((through(build(tmp_path), records) > 0) != bits.ravel())
    theirs = np.sum((mimo.detect(*given, detector=name, force=True).llr > 0) != bits)
    assert 0 < ours < 1.1 * theirs


def test_a_constellation_of_ones_own_and_real_channels(rng):
    H, y, points = rng.normal(size=(5, 3, 2)), rng.normal(size=(5, 3)), [-3, -1, 3, 1]
    made = export.to_onnx(export.detector("ep", points, rx=3, tx=2, real=True))
    expected = mimo.detect(H, y, points, 0.5, detector="ep", force=True).llr
    found = in_onnx_runtime(made, H, y, np.full(5, 0.5), np.zeros(5))[0]
    np.testing.assert_allclose(found, expected, 0, 1e-4)
    with pytest.raises(InputError, match="real symbols"):
        export.detector("ep", "qpsk", rx=2, tx=2, real=True)
