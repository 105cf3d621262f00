"""Methods that need no training, each fixed to one instrument so that it can be exported."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, spc
from ..design import Design
from ..design.gaussian import Gaussian
from ..errors import InputError, option
from ..mimo.classical import DETECTORS
from ..mimo.constellations import Modulation
from ..nn import Params
from ..operators import Dense
from ..solvers.inverse import DampedInverse
from ..spc.general import GeneralModel, shipped
from ..spc.general.inference import Problem
from ..unrolled import Input
from .functions import Function, for_camera, for_detector

UNCLIPPED = "in those units over the gain"


def _exact_inverse(camera: spc.Camera) -> DampedInverse:
    inverse = DampedInverse(camera.operator)
    if not inverse.exact:
        raise InputError(
            "this camera is too large to factor, and conjugate gradients cannot be exported, since "
            "their steps depend on the readings: train a model for it, and export that"
        )
    return inverse


def linear(camera: spc.Camera, *, channels: int = 1) -> Function:
    """Least squares of least norm, as `spc.reconstruct(readings, camera, "linear")`.

    Parameters
    ----------
    camera : spc.Camera
        Nominal or calibrated.
    channels : int, optional

    Returns
    -------
    Function
        From readings (count, m[, channels]) to images (count, height, width[, channels]).

    Examples
    --------
    >>> camera = spc.Camera.hadamard(2)
    >>> linear(camera)(camera.read([[0, 1], [1, 0.5]]))[0].tolist()
    [[0.0, 1.0], [1.0, 0.5]]
    """
    inverse = _exact_inverse(camera)
    if not isinstance(inverse.U, Dense):  # Its fast transforms beat a matrix.
        return for_camera(camera, channels, lambda _, y: inverse(y), {}, UNCLIPPED)
    K = inverse(np.eye(camera.operator.shape[0])).astype(np.float32)
    return for_camera(camera, channels, lambda params, y: y @ params["K"], {"K": K}, UNCLIPPED)


def general(
    camera: spc.Camera,
    noise: float | None = None,
    *,
    channels: int = 1,
    model: GeneralModel | None = None,
) -> Function:
    """The general network, as `spc.reconstruct(readings, camera, "general", noise=noise)`.

    Parameters
    ----------
    camera : spc.Camera
        Nominal or calibrated.
    noise : float, optional
        A reading's standard deviation in its own units, which an export cannot estimate. It may be
        left out if the camera's own noise is Gaussian and known.
    channels : int, optional
    model : GeneralModel, optional
        In place of the one in the package.

    Returns
    -------
    Function
        From readings (count, m[, channels]) to images (count, height, width[, channels]).
    """
    if noise is not None:
        checks.finite_real(noise, "the noise")
    s = camera.deviations(np.empty((1, max(channels, len(camera.gain)))), noise)
    if s is None:
        raise InputError(
            f"an export cannot estimate the noise: give {option('noise')}, the standard deviation "
            "of one reading, or 0 if there is none"
        )
    inverse, network = _exact_inverse(camera), model or shipped()
    m, n = inverse.A.shape

    def solve(params: Params, readings: Any) -> Any:
        deviations = np.tile(s.ravel(), len(readings)).astype(np.float32)
        problem = Problem(inverse, readings.reshape(-1, m), camera.size, deviations)
        x, _ = network.architecture.solve(params, problem.data, problem.start)
        return problem.signals(x).reshape(len(readings), -1, n)

    return for_camera(camera, channels, solve, network.params, UNCLIPPED)


def detector(
    name: str, modulation: Modulation, *, rx: int, tx: int, real: bool = False
) -> Function:
    """A detector that needs no training, as `mimo.detect(..., detector=name).llr`.

    Parameters
    ----------
    name : {"lmmse", "ep"}
    modulation : str, Constellation or array_like
    rx, tx : int
        The antennas.
    real : bool, optional
        Whether H and y are real, for real symbols.

    Returns
    -------
    Function
        From H (count, rx, tx[, 2]), y (count, rx[, 2]), and the variances (count,) of the noise and
        of the channel's error, to soft bits (count, tx, bits in a symbol).

    Examples
    --------
    >>> detector("lmmse", "bpsk", rx=1, tx=1, real=True)([[1]], [-1], 0.5, 0).round(6)
    array([[[4.]]])
    """
    checks.one_of(name, ("lmmse", "ep"), "detector that can be exported")
    return for_detector(DETECTORS[name], modulation, rx, tx, real)  # type: ignore[arg-type]


def decoder(design: Design, A: ArrayLike | None = None, noise_var: float | None = None) -> Function:
    """A design's linear decoder for one matrix, as `design.recover(A, y, noise_var)`.

    Parameters
    ----------
    design : Design
        With the prior "gaussian".
    A : array_like (ℓ, n), optional
        By default `design.matrix()`.
    noise_var : float, optional
        By default the design's.

    Returns
    -------
    Function
        From readings (count, ℓ) to signals (count, *shape).
    """
    if not isinstance(design.task.decoder, Gaussian):
        raise InputError(
            f"its decoder, {type(design.task.decoder).__name__}, iterates on the readings' values "
            f"and cannot be exported. The linear one can: design with {option('prior', 'gaussian')}"
        )
    A = design.matrix() if A is None else np.atleast_2d(A)
    # The decoder is affine, so zero and the unit vectors show all of it.
    x = design.recover(A, np.eye(len(A) + 1, len(A), -1), noise_var).reshape(len(A) + 1, -1)
    return Function(
        lambda params, y: (y @ params["K"] + params["offset"]).reshape(-1, *design.shape),
        {"readings": Input((len(A),), "float32")},
        {"K": (x[1:] - x[0]).astype(np.float32), "offset": x[0].astype(np.float32)},
        f"{len(A)} readings",
        f"a signal of shape {design.shape}",
        "signals",
    )
