"""What is exported: a function of arrays. Each kind of model is turned into one."""

import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, mimo, spc, unrolled
from ..errors import InputError
from ..mimo.constellations import Modulation
from ..mimo.detector import Recordable
from ..mimo.link import MOST_ANTENNAS
from ..mimo.problem import Problem
from ..nn import Params, energy
from ..recording import Call, Recording, Unrecordable, collector_paused, leaves, record
from ..unrolled import Input
from .expansions import expansion_of

# As a share of the received power. With less, AᵀA / s² + diag λ would lose its λ to rounding.
LEAST_NOISE_IN_SINGLE = 1e-5
# Where a refusal is noticed, and not caused
_PLUMBING = re.compile(
    r"[/\\](numpy|autograd)[/\\]|kdcs_lite[/\\](recording|export|programs|checks)"
)


@dataclass(frozen=True)
class Function:
    """A pure function of real arrays, which treats each sample by itself. `of` makes one.

    Calling it with the arrays (count, ...) gives what its export computes.

    Attributes
    ----------
    compute : callable
        `compute(params, *arrays)` returns an array, or a tuple of them, with the samples first.
    inputs : dict of unrolled.Input
        Each array's name, and the shape and type of one sample of it.
    params : dict of ndarray
        The weights, which fewer bits round.
    reads, writes : str
        The inputs and the results, in words.
    output : str
        The name of the first result.
    variances : int
        So many of the last input numbers must not be negative.
    camera : spc.Camera, optional
        The camera whose readings it takes, if any.
    in_single : callable, optional
        What takes the place of `compute` in single-precision C.
    """

    compute: Callable[..., Any]
    inputs: dict[str, Input]
    params: Params = field(default_factory=dict)
    reads: str = ""
    writes: str = "the result"
    output: str = "output"
    variances: int = 0
    camera: spc.Camera | None = None
    in_single: Callable[..., Any] | None = None

    @classmethod
    def of(cls, function: Callable[..., Any], /, **examples: ArrayLike) -> Function:
        """Any function that can be recorded.

        Parameters
        ----------
        function : callable
            It takes arrays (count, ...), in the order of the examples.
        **examples : array_like, (count, ...)
            They give each input's name, shape and type.

        Returns
        -------
        Function

        Examples
        --------
        >>> Function.of(lambda a, b: a @ b, a=np.ones((5, 2, 3)), b=np.ones((5, 3, 1))).inputs["b"]
        Input(shape=(3, 1), dtype='float64')
        """
        arrays = {name: np.asarray(example) for name, example in examples.items()}
        if not arrays or not all(a.ndim and a.size for a in arrays.values()):
            raise InputError("give an example (count, ...) of each array, by name")
        inputs = {name: Input(a.shape[1:], a.dtype.name) for name, a in arrays.items()}
        return cls(lambda _, *arrays: function(*arrays), inputs)

    def __call__(self, *arrays: ArrayLike) -> Any:
        if len(arrays) != len(self.inputs):
            raise InputError(f"it takes the arrays {', '.join(self.inputs)}")
        named = zip(self.inputs.items(), arrays, strict=True)
        return self.compute(self.params, *(kind.checked(a, name) for (name, kind), a in named))

    def recorded(self, language: Mapping[Any, Callable[..., Any]]) -> Recording:
        """Its work on one sample, with a list of results. `language` has further expansions."""
        for name, kind in self.inputs.items():
            if np.dtype(kind.dtype).kind not in "biuf":
                raise InputError(f"the input {name} is {kind.dtype}: export its real form")
        for weights in self.params.values():
            checks.finite(weights, "the weights")
        try:
            with collector_paused():
                return record(
                    lambda *arrays: leaves(self.compute(self.params, *arrays)),
                    *(np.ones((1, *kind.shape), kind.dtype) for kind in self.inputs.values()),
                    expansions=lambda f: language.get(f) or expansion_of(f),
                )
        except (Unrecordable, TypeError) as error:  # Compiled code wants true arrays.
            frames = traceback.extract_tb(error.__traceback__)
            at = [f" in {f.name}: {f.line}" for f in frames if not _PLUMBING.search(f.filename)]
            where = "," + at[-1].rstrip(": ") if at else ""
            raise InputError(f"the model cannot be exported: {error}{where}") from error


def untranslatable(call: Call, language: str) -> InputError:
    """The error for a recorded call that a language lacks."""
    is_complex = any(c.dtype is not None and c.dtype.kind == "c" for c in (call, *call.parents))
    how = " on complex numbers" if is_complex else ", as it is called here,"
    return InputError(f"the operation {call.name}{how} has no translation to {language}")


def for_camera(
    camera: spc.Camera, channels: int, solve: Callable[..., Any], params: Params, scale: str
) -> Function:
    """From a camera's readings to its images, given `solve(params, y)`.

    That takes y (count, channels, m) on the default scale to x (count, channels, n).
    """
    checks.whole(channels, 1, "the number of channels")
    m, (height, width), last = camera.patterns.shape[0], camera.size, (channels,) * (channels > 1)
    if len(camera.gain) not in (1, channels):
        raise InputError(f"the camera has gains for {len(camera.gain)} channels, not {channels}")

    def images(params: Params, readings: Any) -> Any:
        y = readings.reshape(-1, m, channels) / np.array(camera.gain, np.float32)
        return solve(params, y.swapaxes(1, 2)).swapaxes(1, 2).reshape(-1, height, width, *last)

    each = f", each with {channels} channels" * (channels > 1)
    return Function(
        images,
        {"readings": Input((m, *last), "float32")},
        params,
        f"{m} readings{each}, in the units that it was trained or calibrated in",
        f"{height} rows of {width} pixels {scale}{each}",
        "images",
        camera=camera,
    )


def _of_camera_model(model: spc.Model) -> Function:
    def solve(params: Params, y: Any) -> Any:
        return np.clip(model.unrolled.network.estimate(params, y=y), 0, 1)

    return for_camera(model.camera, model.channels, solve, model.params, "in [0, 1]")


def for_detector(
    detector: Recordable, modulation: Modulation, rx: int, tx: int, real: bool
) -> Function:
    """From H, y and the two variances to the soft bits."""
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    constellation = mimo.Constellation.of(modulation)
    if real and constellation.axes == 2:
        raise InputError(f"real channels need real symbols, not {constellation.name}")

    def detect(_: Params, H: Any, y: Any, noise: Any, error: Any, least: float = 0) -> Any:
        H, y = ([a] if real else [a[..., 0], a[..., 1]] for a in (H, y))
        problem = Problem.of(H, y, noise, error, constellation)
        if least:
            power = energy(problem.A) * (constellation.energy / problem.A.shape[1])
            problem = problem._replace(noise=np.maximum(problem.noise, least * power))
        return constellation.llr(detector.decide(problem, constellation).log_posterior)

    parts = () if real else (2,)
    shapes = {"H": (rx, tx, *parts), "y": (rx, *parts), "noise_var": (), "channel_error_var": ()}
    reads = f"H ({rx} rows of {tx}), y ({rx}), the noise variance and the channel error's variance"
    reads += "; H and y are " + ("real" if real else "complex, as pairs of real and imaginary part")
    writes = f"log P(1)/P(0) for {tx} symbols of {constellation.bits_per_symbol} bit(s)"
    inputs = {name: Input(shape, "float32") for name, shape in shapes.items()}
    in_single = partial(detect, least=LEAST_NOISE_IN_SINGLE)
    return Function(detect, inputs, {}, reads, writes, "llr", variances=2, in_single=in_single)


def _of_network(model: unrolled.Model) -> Function:
    def estimate(params: Params, *arrays: Any) -> Any:
        return model.network.estimate(params, **dict(zip(model.inputs, arrays, strict=True)))

    return Function(estimate, model.inputs, model.params, "", "the estimate", "estimate")


Exportable = spc.Model | mimo.Model | unrolled.Model | Function


def check_exportable(model: object) -> None:
    """Refuse anything but a trained network or a `Function`."""
    if not isinstance(model, Exportable):
        kind = type(model)
        raise InputError(
            "only a camera model (spc.Model), a detector (mimo.Model), your own network "
            f"(unrolled.Model) or an export.Function can be exported, not a {kind.__module__}."
            f"{kind.__name__}. See export.Function.of, general, linear, detector and decoder"
        )
    if isinstance(model, mimo.Model) and model.calibration:
        raise InputError("an export cannot apply the radio's calibration that this model holds")


def function_of(model: Exportable, rx: int | None = None, tx: int | None = None) -> Function:
    """What a model computes. A detector may have other antennas than it trained with."""
    check_exportable(model)
    if isinstance(model, mimo.Model):
        link = model.link | {k: count for k, count in (("rx", rx), ("tx", tx)) if count is not None}
        return for_detector(model, link["modulation"], link["rx"], link["tx"], bool(link["real"]))
    if rx is not None or tx is not None:
        raise InputError("antennas are for a trained detector, and this model is not one")
    if isinstance(model, Function):
        return model
    return _of_camera_model(model) if isinstance(model, spc.Model) else _of_network(model)


def described(function: Function) -> str:
    """Its inputs in words that are safe in a C comment, since their names are the user's text."""
    listed = ", then ".join(f"{name} {kind.shape}" for name, kind in function.inputs.items())
    return plain(function.reads or f"{listed}, row by row")


def plain(text: str) -> str:
    """Text that cannot end a C comment, begin another, or break its line."""
    return re.sub(r"[^\w (),;'/\[\].-]", "_", text, flags=re.ASCII)
