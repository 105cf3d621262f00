import struct
import zlib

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


def write_deep_png(path, pixels, **chunks):
    """16-bit samples (height, width, 2 to 4), each row stored as its change from the one above."""
    height, width, samples = pixels.shape
    rows = np.diff(pixels.astype(">u2").view("u1").reshape(height, -1), axis=0, prepend=0)
    header = struct.pack(">IIBBxxx", width, height, 16, {2: 4, 3: 2, 4: 6}[samples])
    data = zlib.compress(np.insert(rows, 0, 2, axis=1).astype("u1").tobytes())
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, body in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
            chunk = name.encode() + body
            file.write(struct.pack(">I", len(body)) + chunk + struct.pack(">I", zlib.crc32(chunk)))


@pytest.mark.parametrize("ink", [RGB, GREY[..., None]])
def test_png_keeps_16_bits_with_transparency(tmp_path, ink):
    alpha = GREY[::-1, :, None]
    write_deep_png(tmp_path / "a.png", levels(np.dstack([ink, alpha]), 65535))
    expected = np.broadcast_to(alpha * ink + 1 - alpha, RGB.shape)
    np.testing.assert_allclose(files.read_images(tmp_path, colour=True), [expected], atol=3e-5)


def test_png_keeps_16_bits_in_colour(tmp_path):
    write_deep_png(tmp_path / "a.png", levels(RGB, 4095))
    with pytest.raises(InputError, match="white"):
        files.read_images(tmp_path)
    images = files.read_images(tmp_path, colour=True, white_level=4095)
    np.testing.assert_allclose(images, [RGB], atol=2e-4)
    write_deep_png(tmp_path / "a.png", levels(RGB, 65535), tRNS=struct.pack(">3H", 0, 0, 65535))
    expected = RGB @ [0.299, 0.587, 0.114]
    expected[0, 0] = 1
    np.testing.assert_allclose(files.read_images(tmp_path), [expected], atol=2e-5)


def test_ppm_of_16_bits_in_colour_is_refused(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 8 6 65535\n" + levels(RGB, 65535, ">u2").tobytes())
    with pytest.raises(InputError, match="over 8 bits would be cut"):
        files.read_images(tmp_path)
    (tmp_path / "a.ppm").write_bytes(b"P6 8 6 255\n" + levels(RGB, 255, "u1").tobytes())
    np.testing.assert_allclose(files.read_images(tmp_path, colour=True), [RGB], atol=2e-3)
