import numpy as np
import pytest
import tifffile
from PIL import Image

from kdcs_lite import InputError, files

GREY = np.linspace(0, 1, 48).reshape(6, 8)
RGB = np.dstack([GREY, GREY**2, 1 - GREY])


def levels(x, white, dtype=np.uint16):
    return np.round(x * white).astype(dtype)


@pytest.mark.parametrize(
    ("stored", "options", "expected", "tolerance"),
    [
        (GREY, {}, [GREY], 1e-6),
        (levels(RGB, 65535), {"photometric": "rgb"}, [RGB], 2e-5),
        (levels(1 - GREY, 65535), {"photometric": "miniswhite"}, [GREY], 2e-5),
        (levels(1 - GREY, 255, "u1"), {"photometric": "miniswhite"}, [GREY], 3e-3),
        (levels(GREY, 4095), {"extratags": [(281, "H", 1, 4095, True)]}, [GREY], 2e-4),
        (GREY.T[::-1], {"extratags": [(274, "H", 1, 6, True)]}, [GREY], 1e-6),
        (np.array([GREY, GREY**2]), {"photometric": "minisblack"}, [GREY, GREY**2], 1e-6),
    ],
)
def test_tiff_as_a_viewer_shows_it(tmp_path, stored, options, expected, tolerance):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    images = files.read_images(tmp_path / "a.tif", colour=np.ndim(expected) == 4)
    np.testing.assert_allclose(images, expected, atol=tolerance)


def test_tiff_of_packed_bits_or_with_lzw(tmp_path):
    bits = np.unpackbits(levels(GREY, 4095, ">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    tifffile.imwrite(tmp_path / "a.tif", np.packbits(bits).reshape(6, 12), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(8)
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    Image.fromarray(levels(GREY, 65535)).save(tmp_path / "b.tif", compression="tiff_lzw")
    np.testing.assert_allclose(files.read_images(tmp_path), [GREY, GREY], atol=2e-4)


def test_twelve_bits_in_sixteen_are_asked_about(tmp_path):
    Image.fromarray(levels(GREY, 4095)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="white_level=4095"):
        files.read_images(tmp_path)
    np.testing.assert_allclose(files.read_images(tmp_path, white_level=4095)[0], GREY, atol=2e-4)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_transparent_picture(tmp_path, ink, name):
    pixels = np.dstack([np.full((6, 8, 3), ink), 255 * (GREY > 0.5)]).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_allclose(
        files.read_images(tmp_path)[0], (GREY > 0.5) == ink // 255, atol=1e-6
    )


def test_our_own_colour_tiff_comes_back(tmp_path):
    files.write_pictures(tmp_path / "a.tif", RGB[None])
    for colour in (False, True):
        np.testing.assert_allclose(files.read_images(tmp_path, colour=colour)[0], RGB, atol=1e-6)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_sequence_replaces_only_our_own_earlier_one(tmp_path, suffix):
    Image.new("L", (2, 2)).save(tmp_path / f"x_2024{suffix}")
    for count, names in ((12, None), (3, ["x_0", "x_1", "x_2", "x_2024"]), (1, ["x", "x_2024"])):
        files.write_pictures(tmp_path / f"x{suffix}", np.ones((count, 2, 2)))
        assert names in (None, sorted(path.stem for path in tmp_path.iterdir()))
    Image.new("L", (2, 2)).save(tmp_path / f"x_2{suffix}")
    with pytest.raises(InputError, match="x_2"):
        files.write_pictures(tmp_path / f"x{suffix}", np.ones((2, 2, 2)))


def test_a_sequence_has_one_brightness_scale(tmp_path):
    files.write_pictures(tmp_path / "x.png", np.array([GREY, 5 * GREY]), white=None)
    np.testing.assert_allclose(files.read_images(tmp_path), [GREY / 5, GREY], atol=3e-3)
