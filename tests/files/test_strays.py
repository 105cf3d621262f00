"""Rows that look like data: pandas' numbered headings, and totals without a label."""

import numpy as np
import pytest

from kdcs_lite import InputError, files, operators, spc

CAMERA = spc.Camera.hadamard(16, "zigzag", 64)


@pytest.fixture(params=["signed", "one-signed", "pairs"])
def counts(request, digits):
    y = np.round(300 * CAMERA.read(digits[:1])[0]).astype(int)
    pairs = np.column_stack([y[0] + y, y[0] - y]) // 2
    return {"signed": y[:, None], "one-signed": pairs[:, :1], "pairs": pairs}[request.param]


def saved(folder, rows, style="%d", heading=""):
    np.savetxt(folder / "y.csv", rows, style, ",", header=heading, comments="")
    return folder / "y.csv"


def test_numbered_headings_are_settled_by_the_count_or_asked_about(tmp_path, counts):
    path = saved(tmp_path, counts, heading="0,1"[: 2 * counts.shape[1] - 1])
    for width in (None, 256):
        with pytest.raises(InputError, match=r"line 1: '0(,1)?' may be headings or data"):
            files.read(path, decimal="point", width=width)
    for settled in ({"width": 64}, {"header_lines": 1}):
        assert files.read(path, decimal="point", **settled).array.tolist() == counts.tolist()
    for settled in ({"width": 65}, {"header_lines": 0}):
        assert len(files.read(path, decimal="point", **settled).array) == 65
    with pytest.raises(InputError, match="may be headings"):
        list(files.follow(path, decimal="point", width=64, idle=0.01))


@pytest.mark.parametrize("count", [5, 40, 256])
@pytest.mark.parametrize("order", operators.ORDERS)
def test_a_listing_of_rows_keeps_its_zero(tmp_path, order, count):
    rows = operators.hadamard_rows(order, (16, 16), count)
    assert files.read_array(saved(tmp_path, rows)).ravel().tolist() == rows.tolist()


def test_a_zero_among_many_is_data(tmp_path, rng):
    for values in ([0, 0, *rng.poisson(1, 50)], [0, 1, *rng.integers(2, size=50)]):
        assert files.read_array(saved(tmp_path, values)).ravel().tolist() == values


@pytest.mark.parametrize(("style", "unit"), [("%d", 1), ("%.3f", 0.0137), ("%g", 1.37e-9)])
def test_a_total_is_left_out(tmp_path, counts, style, unit):
    whole = files.read_array(saved(tmp_path, unit * counts, style), decimal="point")
    path = saved(tmp_path, unit * np.vstack([counts, counts.sum(axis=0)]), style)
    for width in (None, 64, 256):
        taken = files.read(path, decimal="point", width=width)
        assert taken.array.tolist() == whole.tolist()
        assert "line 65 is a total" in taken.description
    assert len(files.read(path, decimal="point", width=65).array) == 65


def test_a_small_total_needs_the_count(tmp_path):
    path = saved(tmp_path, [5, -3, 2, 1, -4, 2, -1, 2])
    assert [len(files.read(path, width=width).array) for width in (None, 7, 8)] == [8, 7, 8]


def test_the_command_gives_the_clean_files_picture(kdcs, tmp_path, digits):
    y = np.round(300 * CAMERA.read(digits[:1])[0])
    command = "spc reconstruct y.csv --size 16 --order zigzag --count 64 --method linear --out "
    for name, rows in (("clean", y), ("stray", [0, *y, y.sum()])):
        saved(tmp_path, rows)
        kdcs(f"{command}{name}.npy")
    np.testing.assert_array_equal(np.load("stray.npy"), np.load("clean.npy"))
    saved(tmp_path, [*y, 7])
    assert "remove the one value too many" in kdcs(f"{command}x.npy", status=2)
