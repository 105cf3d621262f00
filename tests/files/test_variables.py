import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from kdcs_lite import InputError, files


def test_structs_cells_and_sparse_matrices_are_listed(tmp_path):
    path, cells = tmp_path / "a.mat", np.empty(2, object)
    cells[:] = np.eye(2, 3) * 1j, np.ones((2, 3))
    run = {"signal": [1.5, 2j], "name": "x"}
    savemat(path, {"t": np.arange(4.0), "run": run, "A": sparse.eye(3).tocsc(), "csi": cells})
    with pytest.raises(InputError, match=r"t \(1, 4\), run.signal \(1, 2\), A \(3, 3\), csi"):
        files.read_array(path)
    assert files.read_array(f"{path}:run.signal").tolist() == [[1.5, 2j]]
    assert np.array_equal(files.read_array(f"{path}:A"), np.eye(3))
    assert np.array_equal(files.read_array(f"{path}:csi"), [*cells])
    assert np.array_equal(files.read_array(f"{path}:csi{{2}}"), cells[1])


def test_logical_and_whole_scenes_are_as_matlab_sees_them(tmp_path):
    scenes, path = np.eye(8)[None].repeat(2, 0), tmp_path / "a.mat"
    savemat(path, {"x": scenes > 0})
    assert np.array_equal(files.read_images(path, 8), scenes)
    savemat(path, {"x": scenes.astype(np.uint8)})
    content = bytearray(path.read_bytes())
    content[144] = 6  # The class is double, as when MATLAB stores whole numbers in bytes.
    path.write_bytes(content)
    assert np.array_equal(files.read_images(path, 8), scenes)


def test_matlab_v73_and_hdf5(tmp_path, rng):
    H, path = rng.normal(size=(2, 3, 4)) + 1j, tmp_path / "a.mat"
    parts = np.rec.fromarrays([H.T.real, H.T.imag], names="real,imag")
    with h5py.File(path, "w", userblock_size=512) as file:
        file["run/H"], file["mask"], file["#refs#/a"] = parts, np.uint8([[0, 1]]), [[1.0], [2.0]]
        file["c"] = np.array([[file["#refs#/a"].ref] * 3], h5py.ref_dtype)
        kinds = {"run/H": "double", "mask": "logical", "#refs#/a": "double", "c": "cell"}
        for name, kind in kinds.items():
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert np.array_equal(files.read_array(f"{path}:run.H"), H)
    assert files.read_array(f"{path}:mask").tolist() == [[False], [True]]
    assert files.read_array(f"{path}:c").tolist() == [[1, 2]] * 3
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/H"], file["rate"], file["by"] = H, 5, "Ann"
    for source in ("a.h5", "a.h5:/scan/H"):
        assert np.array_equal(files.read_array(f"{tmp_path}/{source}"), H)
