import contextlib
import gzip
import hashlib
import http.server
import io
import struct
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from kdcs_lite import InputError, datasets, files


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".csv", ".TXT"])
def test_arrays_come_back_as_written(tmp_path, rng, suffix):
    array = rng.normal(size=(5, 2)) * 1e3
    files.write_array(tmp_path / f"a{suffix}", array)
    assert np.array_equal(files.read_array(tmp_path / f"a{suffix}"), array)


def test_one_of_several_variables_must_be_named(tmp_path):
    np.savez(tmp_path / "a.npz", W=[1, 2], F=[3, 4])
    savemat(tmp_path / "a.mat", {"W": [1, 2], "F": [3, 4], "name": "x", "rate": 5})
    for name in ("a.npz", "a.mat"):
        with pytest.raises(InputError, match=f"{name}:W"):
            files.read_array(tmp_path / name)
        assert files.read_array(f"{tmp_path / name}:f").ravel().tolist() == [3, 4]


def test_pickles_and_huge_claims_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    with open(tmp_path / "huge.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    (tmp_path / "huge-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 10**6, 10**4, 10**4))
    for name, cause in (
        ("pickle.npy", "pickled"),
        ("huge.npy", "claims"),
        ("huge-idx3-ubyte", "limit"),
    ):
        with pytest.raises(InputError, match=cause):
            files.read_array(tmp_path / name)


def idx_bytes(images):
    return struct.pack(">4I", 0x803, *images.shape) + images.tobytes()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a-idx3-ubyte.gz"])
@settings(max_examples=60)
@given(place=st.floats(0, 1, exclude_max=True), patch=st.binary(max_size=3), cut=st.booleans())
def test_damaged_files_give_numbers_or_a_clear_error(tmp_path_factory, name, place, patch, cut):
    array, buffer = np.arange(24, dtype=np.uint8).reshape(2, 3, 4), io.BytesIO()
    (np.savez_compressed if name == "a.npz" else np.save)(buffer, array)
    others = {"a.csv": b"a;b\n1,5;2\n3;4,25\n", "a-idx3-ubyte.gz": gzip.compress(idx_bytes(array))}
    whole = others.get(name, buffer.getvalue())
    at, path = int(place * len(whole)), tmp_path_factory.getbasetemp() / name
    path.write_bytes(whole[:at] + patch + (b"" if cut else whole[at + len(patch) :]))
    try:
        assert files.read_array(path).dtype.kind in "biufc"
    except InputError as error:
        assert str(error).startswith(f"{path}: ")


def test_a_failed_write_keeps_the_previous_file(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(OSError, match="No space"), files.atomic_write(tmp_path / "a") as file:
        file.write(b"half of the new")
        raise OSError(28, "No space left on device")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("a", b"old")]


def test_a_folder_of_pictures_of_any_size_and_depth(tmp_path):
    wide = np.zeros((20, 60), np.uint8)
    wide[:, 20:40] = 51
    Image.fromarray(wide).save(tmp_path / "scene2.PNG")
    Image.fromarray(np.full((9, 9), 26214, np.uint16)).save(tmp_path / "scene10.tif")
    Image.new("RGB", (5, 7), (255, 255, 255)).save(tmp_path / "scene11.bmp")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._scene2.png").write_text("nor this")
    for colour in (False, True):
        images = files.read_images(tmp_path, (8, 8), colour)
        assert images.shape == (3, 8, 8, 3)[: 3 + colour]
        np.testing.assert_allclose(
            images.T, np.broadcast_to([0.2, 0.4, 1], images.T.shape), atol=1e-6
        )


def test_written_pictures(tmp_path, rng):
    images = rng.normal(size=(2, 5, 6)).astype(np.float32)
    tiffs, pngs = (files.write_pictures(tmp_path / name, images) for name in ("a.tif", "a.png"))
    with Image.open(tiffs[1]) as tiff, Image.open(pngs[1]) as png:
        assert np.array_equal(tiff, images[1])
        assert np.array_equal(png, np.round(255 * images[1].clip(0, 1)))


@contextlib.contextmanager
def serving(folder):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_mnist_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    images = datasets.mnist_sample()[1]
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path) as url:
        with pytest.raises(InputError, match="checksum"):
            datasets.load_mnist("test", url=url)
        with pytest.raises(InputError, match="404"):
            datasets.load_mnist("train", url=url)
        assert not list((tmp_path / "cache" / "kdcs_lite").iterdir())
        monkeypatch.setitem(
            datasets.MNIST_SHA256, "t10k", hashlib.sha256(idx_bytes(images)).hexdigest()
        )
        assert np.array_equal(datasets.load_mnist("test", url=url), images)
    assert np.array_equal(datasets.load_mnist("test", url=url), images)  # The server is gone.
    assert np.array_equal(datasets.load_mnist("test", folder=tmp_path), images)
