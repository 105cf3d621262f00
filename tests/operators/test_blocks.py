import numpy as np
import pytest

from kdcs_lite.errors import InputError
from kdcs_lite.files.codec import decode, encode
from kdcs_lite.operators import Blocks, adjoint_error, keep_rows
from kdcs_lite.programs.replay import Replay
from kdcs_lite.solvers.inverse import DampedInverse


def by_definition(phi, size, B):
    def read(image):
        padded = np.pad(image, [(0, -side % B) for side in size])
        corners = [(i, j) for i in range(0, size[0], B) for j in range(0, size[1], B)]
        return np.concatenate([phi @ padded[i : i + B, j : j + B].ravel() for i, j in corners])

    return np.array([read(e.reshape(size)) for e in np.eye(size[0] * size[1])]).T


@pytest.mark.parametrize("size", [(8, 12), (9, 14), (3, 2), (4, 5)])
@pytest.mark.parametrize("missing", ["none", "the same", "scattered"])
def test_blocks_and_their_inverse_match_the_dense_matrix(size, missing):
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(6, 16))
    A, M = Blocks(phi, size, 4), by_definition(phi, size, 4)
    if missing != "none":
        kept = np.arange(len(M)) % 6 != 2 if missing == "the same" else rng.random(len(M)) < 0.7
        A, M = keep_rows(A, kept), M[kept]
    np.testing.assert_allclose(decode(*encode(A)).matrix(), M, atol=1e-12)
    assert adjoint_error(A, rng) < 1e-12
    inverse, r = DampedInverse(A), rng.normal(size=(2, len(M)))
    assert inverse.exact
    np.testing.assert_allclose(inverse(r), r @ np.linalg.pinv(M).T, atol=1e-8)
    damped = np.linalg.solve(M @ M.T + 0.3 * np.eye(len(M)), r.T).T @ M
    np.testing.assert_allclose(
        Replay(lambda _, r: inverse(r, 0.3)).rows((), r, 1), damped, atol=1e-10
    )


def test_a_matrix_of_the_wrong_width_is_refused():
    with pytest.raises(InputError, match="1089 columns"):
        Blocks(np.ones((5, 1024)), 64, 33)
