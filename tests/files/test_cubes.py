"""Wavelengths, and cubes as spectral tools read them."""

import re

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import loadmat

from kdcs_lite import files, spc
from kdcs_lite.errors import InputError

NM = np.array([450, 500.5, 550, 600, 650])
COMMAND = "spc reconstruct y.csv --size 4x8 --order zigzag --table channels --method linear"


@pytest.fixture
def cube(kdcs, rng):
    cube = rng.random((4, 8, 5))
    y = spc.Camera.hadamard((4, 8), "zigzag").patterns.matrix() @ cube.reshape(32, 5)
    heading = "pattern," + ",".join(f"{nm:g} nm" for nm in NM)
    np.savetxt("y.csv", np.c_[range(32), y], "%.9g", ",", header=heading, comments="")
    return cube


@pytest.mark.parametrize(
    ("headings", "nm"),
    [
        (["450", "451.5"], [450, 451.5]),
        (["450,5 nm", "I_460nm (counts)"], [450.5, 460]),
        (["1.55 µm", "1.6um"], [1550, 1600]),
        (["wl_400", "λ=4.1e2"], [400, 410]),
        (["0", "1"], None),
        (["CH1", "CH2"], None),
        (["500", "500"], None),
        (["500", ""], None),
    ],
)
def test_wavelengths_in_headings(headings, nm):
    assert files.wavelengths_in(headings) == (None if nm is None else pytest.approx(nm))


def test_envi_follows_its_specification(kdcs, cube, tmp_path):
    assert "c_preview.png" in kdcs(f"{COMMAND} --column 1- --out c.hdr")
    text = (tmp_path / "c.hdr").read_text()
    fields = dict(re.findall(r"(?m)^(.+?) = (\{[^}]*\}|.*)", text))
    assert text.startswith("ENVI\n")
    assert [fields[k] for k in ("data type", "byte order", "interleave")] == ["4", "0", "bsq"]
    bands = np.fromfile("c.img", "<f4").reshape(
        [int(fields[k]) for k in ("bands", "lines", "samples")]
    )
    assert np.allclose(np.moveaxis(bands, 0, 2), cube, atol=1e-6)
    assert [*map(float, fields["wavelength"].strip("{}").split(","))] == NM.tolist()
    assert np.shape(Image.open("c_preview.png")) == (4, 8, 3)


def test_tiff_and_mat_keep_the_wavelengths(kdcs, cube):
    kdcs(f"{COMMAND} --column 1- --out c.tif --wavelengths 400:800")
    with tifffile.TiffFile("c.tif") as file:
        assert file.imagej_metadata["Labels"] == [f"{nm} nm" for nm in range(400, 801, 100)]
        assert np.allclose(np.moveaxis(file.asarray(), 0, 2), cube, atol=1e-6)
    kdcs(f"{COMMAND} --column 2-4 --out c.mat")
    assert loadmat("c.mat")["wavelengths"].ravel().tolist() == NM[1:4].tolist()
    assert "2 wavelengths for 5" in kdcs(f"{COMMAND} --column 1- --out d.hdr --wavelengths 1,2", 2)


def test_other_files_are_never_replaced(kdcs, cube, tmp_path):
    for name in ("c_preview.png", "d.img"):
        (tmp_path / name).write_text("mine")
    assert "no colour view" in kdcs(f"{COMMAND} --column 1- --out c.hdr")
    assert "overwritten" in kdcs(f"{COMMAND} --column 1- --out d.hdr", 2)
    assert {(tmp_path / name).read_text() for name in ("c_preview.png", "d.img")} == {"mine"}


def test_fewer_cubes_replace_more(tmp_path):
    for count in (3, 2):
        files.write_pictures(tmp_path / "c.hdr", np.ones((count, 2, 2, 4)))
    assert sorted(p.name for p in tmp_path.iterdir()) == [
        "c_0.hdr",
        "c_0.img",
        "c_1.hdr",
        "c_1.img",
    ]
    with pytest.raises(InputError, match="wavelength"):
        files.write_pictures(tmp_path / "c.hdr", np.ones((1, 2, 2, 2)), wavelengths=[-1, 5])


def test_the_colour_view_puts_long_waves_in_red():
    for nm in (NM, NM + 1000):
        assert files.colour_view(np.eye(5), nm).argmax(axis=1)[[0, 2, 4]].tolist() == [2, 1, 0]
        assert np.allclose(files.colour_view(np.ones(5), nm), 1)
