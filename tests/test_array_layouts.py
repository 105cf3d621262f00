"""No array that a public call accepts can make a kernel read or write out of bounds."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

import kdcs_lite
from kdcs_lite import design, mimo, nn, operators, solvers, spc


def awkward(a):
    """The same values: strided, reversed, column-major, read-only, big-endian and misaligned."""
    frozen, shifted = a.copy(), np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    frozen.flags.writeable, shifted[...] = False, a
    yield from (a.repeat(2, axis=-1)[..., ::2], a[::-1].copy()[::-1], np.asfortranarray(a))
    yield from (frozen, a.astype(a.dtype.newbyteorder(">")), shifted)


def fenced(array, at_end):
    """A copy that touches memory which cannot be read, so that one step too far is a crash."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (memory, memory[page + size :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
    copy = np.ndarray(array.shape, array.dtype, memory, page + (size - array.nbytes) * at_end)
    copy[...] = array
    return copy


def solve(A, y):
    system = nn.NormalEquations(A, y)
    return system.solve(np.ones_like(system.b), system.b)


CAMERA = spc.Camera.hadamard(4, count=9)
CALLS = {
    "dense": (nn.dense, (5, 7), (7, 3), (3,)),
    "wide dense": (nn.dense, (3, 35), (35, 83), (83,)),
    "transposed dense": (lambda x, w, b: nn.dense(x.T, w.T, b), (35, 29), (51, 35), (51,)),
    "dense stack": (
        lambda x, w, b: nn.dense_stack(x, [nn.frozen(w)] * 2, [b, b]),
        (5, 7),
        (7, 7),
        (7,),
    ),
    "convolution": (nn.conv3x3, (2, 5, 7, 3), (3, 3, 3, 5), (5,)),
    "solve": (solve, (3, 5, 2), (3, 5)),
    "wide solve": (solve, (17, 45, 19), (17, 45)),
    "adam": (lambda p, g: nn.Adam().update({"p": p}, {"p": g}, {}, 1, 0.1)[0]["p"], (3, 5), (3, 5)),
    "fwht": (operators.fwht, (3, 128)),
    "blur": (lambda x, k: operators.Blur((4, 5), k).adjoint(x), (3, 20), (3, 3)),
    "tikhonov": (lambda y: spc.reconstruct(y, CAMERA, method="tikhonov"), (2, 9)),
    "lasso": (lambda y, A: solvers.lasso(A, y, 0.1, True), (3, 4), (4, 9)),
    "kbest": (lambda H, y: mimo.detect(H, y, "16qam", 1, detector="kbest").llr, (3, 4, 2), (3, 4)),
    "hadamard": (CAMERA.patterns.adjoint, (3, 9)),
    "matrix": (lambda x, A: operators.Dense(A).forward(x), (3, 5), (4, 5)),
    "total variation": (lambda y: spc.reconstruct(y, CAMERA, method="tv"), (2, 9)),
    "pursuit": (lambda y, A: solvers.basis_pursuit(A, y), (3, 4), (4, 9)),
    "bayes": (lambda y, A, x: design.SpikeSlab.fit(x)(A, y, 0.1), (3, 4), (4, 9), (20, 9)),
    "ep": (lambda H, y: mimo.detect(H, y, "bpsk", 1, detector="ep").llr, (3, 4, 2), (3, 4)),
    "search": (lambda H, y: mimo.detect(H, y, "bpsk", 1, detector="ml").llr, (3, 4, 2), (3, 4)),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_memory_layout_gives_the_same_result(rng, name):
    function, *shapes = CALLS[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    expected = function(*args)
    for given in zip(*map(awkward, args), strict=True):
        np.testing.assert_allclose(function(*given), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("name", CALLS)
def test_nothing_beside_an_array_is_touched(rng, name):
    function, *shapes = CALLS[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    for at_end in (False, True):
        found = function(*(fenced(array, at_end) for array in args))
        np.testing.assert_allclose(found, function(*args), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "adam"])
def test_an_empty_batch_gives_nothing_or_an_error(rng, name):
    function, *shapes = CALLS[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    try:
        assert np.size(function(args[0][:0], *args[1:])) == 0
    except kdcs_lite.InputError as error:
        assert "0" in str(error)
