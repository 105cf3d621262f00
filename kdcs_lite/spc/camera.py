"""A single-pixel camera: the patterns that it is meant to show, and what it really measures."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError, option
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import register
from ..images import Size, as_images, as_size, from_signals, to_signals
from ..operators import (
    FAMILIES,
    Blocks,
    Dense,
    Diagonal,
    Noise,
    Operator,
    as_operator,
    with_fixed_error,
)
from ..operators.base import are_equal
from .phase_steps import Phases, angles, fourier_patterns, modulated

Groups = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Camera:
    """Readings are y = gain · (A x + noise), where A = `operator` and A_k = `patterns`.

    Build one with `from_family`, `hadamard` or `of`, then `simulated` or `calibrate` it.

    Parameters
    ----------
    size : (int, int)
        The images' height and width.
    patterns, operator : Operator (m, n)
        What it is meant to show, and what it really measures.
    noise : Noise
    gain : tuple of float
        The lab's units for one unit of the default scale; one number, or one for each channel.
    uncertainty : float
        σ of the fixed error that a calibration could not determine.
    findings : dict
        What a calibration found; empty for any other camera.
    """

    size: Size
    patterns: Operator
    operator: Operator
    noise: Noise = field(default_factory=Noise)
    gain: tuple[float, ...] = (1.0,)
    uncertainty: float = 0.0
    findings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        (height, width), (_, n) = self.size, self.patterns.shape
        if n != height * width or self.operator.shape != self.patterns.shape:
            raise InputError(f"patterns of {n} pixels do not fit images of {height}x{width}")
        if self.patterns.dtype.kind == "c":
            raise InputError("a camera's patterns must be real, not complex")
        if not all(np.isfinite(self.gain)) or not all(self.gain):
            raise InputError(f"the gain must be finite and not zero, not {self.gain}")

    @classmethod
    def of(cls, size: int | Size, patterns: Any, *, block: int | None = None) -> Camera:
        """An ideal camera with your own patterns.

        Parameters
        ----------
        size : int or (height, width)
        patterns : ndarray (m, n) or (m, height, width), Operator or LinearOperator
            A stack (height, width, m), as MATLAB has it, is recognised.
        block : int, optional
            B, if the patterns are (m, B²) or (m, B, B), and measure each block as in `Blocks`.

        Returns
        -------
        Camera
        """
        size = as_size(size)
        seen = size if block is None else (block, block)
        if isinstance(patterns, np.ndarray) and patterns.ndim == 3:
            if patterns.shape[:2] == seen != patterns.shape[1:]:
                patterns = patterns.transpose(2, 0, 1)
            if patterns.shape[1:] == seen:
                patterns = patterns.reshape(len(patterns), -1)
        A = as_operator(patterns)
        probes = np.random.default_rng(0).random((8, A.shape[1])) ** 64  # a few bright pixels each
        signed = (A.entries if isinstance(A, Dense) else A.forward(probes)).real.min() < -1e-9
        if block is None and A.shape[1] != size[0] * size[1] and A.shape[1] ** 0.5 % 1 == 0:
            raise InputError(
                f"patterns of {A.shape[1]} pixels do not fit images of {size[0]}x{size[1]}: check "
                f"the size, or pass {option('block', round(A.shape[1] ** 0.5))} for blocks"
            )
        A = A if block is None else Blocks(A, size, block)
        return cls(size, A, A, Noise(signed=bool(signed)))

    @classmethod
    def from_family(
        cls,
        family: str,
        size: int | Size,
        rows: str | ArrayLike | None = None,
        count: int | None = None,
        **own: Any,
    ) -> Camera:
        """An ideal camera with the first patterns of a family.

        Parameters
        ----------
        family : {"hadamard", "fourier", "cosine", "s-matrix", "scrambled"}
        size : int or (height, width)
        rows : str or array_like, optional
            One of the family's orders, by default the recommended one. Or its row numbers (m,),
            or for Fourier patterns their frequencies (count, 2).
        count : int, optional
            How many patterns, or Fourier frequencies. By default, all.
        **own
            `permutation` of `Scrambled`, or `sequence` of `SMatrix`.

        Returns
        -------
        Camera

        Examples
        --------
        >>> Camera.from_family("fourier", (30, 50), count=100).patterns.shape
        (199, 1500)
        """
        checks.one_of(family, tuple(FAMILIES), "family of patterns")
        A = FAMILIES[family].first(size, rows, count, **own)
        return cls(as_size(size), A, A, Noise(signed=A.signed))

    @classmethod
    def hadamard(
        cls, size: int | Size, rows: str | ArrayLike = "cake-cutting", count: int | None = None
    ) -> Camera:
        """An ideal camera with the first `count` Hadamard patterns of an order or of `rows`.

        Parameters
        ----------
        size : int or (height, width)
            Powers of two.
        rows : str or array_like (m,)
            An order of `hadamard_rows`, or natural-order row numbers from 0.
        count : int, optional
            By default, all.

        Returns
        -------
        Camera
        """
        return cls.from_family("hadamard", size, rows, count)

    def simulated(
        self,
        sigma: float = 0.0,
        *,
        drift: bool = False,
        noise: float = 0.0,
        photons: float | None = None,
        seed: int = 0,
    ) -> Camera:
        """This camera with an error A_u of N(0, σ²) entries: fixed by `seed`, or drifting.

        Parameters
        ----------
        sigma : float
        drift : bool
            Draw a new error for each image.
        noise : float
            The standard deviation of Gaussian noise, in place of the camera's own.
        photons : float, optional
            For Poisson noise, the mean count that one white pixel gives in one reading.
        seed : int

        Returns
        -------
        Camera
        """
        checks.at_least(sigma, 0, "sigma")
        checks.whole(seed, 0, "the seed")
        changes = {"gaussian": noise, "drift": sigma * drift}
        if photons is not None:
            checks.positive(photons, "photons")
            if photons > 1e9:
                raise InputError(f"photons must be at most 1e9, not {photons:g}: leave them out")
            changes["photon"] = 1 / photons
        errors = replace(self.noise, **{name: v for name, v in changes.items() if v})  # type: ignore[arg-type]
        rng = np.random.default_rng([seed, 0, 1])
        operator = with_fixed_error(self.operator, 0 if drift else sigma, rng)
        return replace(self, operator=operator, noise=errors)

    def sense(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Readings (count, channels, m) on the default scale, of signals (count, channels, n)."""
        drift = float(np.hypot(self.noise.drift, self.uncertainty))
        return replace(self.noise, drift=drift).read(self.operator, x, rng)

    def _expose(self, x: np.ndarray, rng: np.random.Generator, phases: Phases) -> np.ndarray:
        """As `sense`, for each phase step. The readings that these give have the camera's noise."""
        A, phi, noise = fourier_patterns(self.patterns), angles(phases), self.noise
        y = replace(self, noise=replace(noise, gaussian=0, photon=0)).sense(x, rng)
        D = modulated(y, x.sum(axis=2), A, phi)
        detector = Noise(noise.gaussian * (len(phi) / 8) ** 0.5, photon=noise.photon, signed=False)
        return detector.read(Diagonal(np.ones(D.shape[2])), D, rng)

    def read(self, images: ArrayLike, seed: int = 0, *, phases: Phases | None = None) -> np.ndarray:
        """Simulated readings, in the lab's units.

        Parameters
        ----------
        images : array_like (count, height, width[, channels])
        seed : int
        phases : int or sequence of float, optional
            For Fourier patterns, give each frequency's exposures in turn, as `Layout` takes them.

        Returns
        -------
        ndarray (count, m[, channels]), or (count, frequencies · phases[, channels])
        """
        images = as_images(images, self.size)
        # Other images get other noise under the same seed.
        rng = np.random.default_rng([seed, zlib.crc32(images[:16].tobytes())])
        x = to_signals(images)
        y = self.sense(x, rng) if phases is None else self._expose(x, rng, phases)
        y = y * _gain_column(self.gain, y.shape[1])
        return from_signals(y, (y.shape[2], *images.shape[3:]))

    def to_default_scale(self, readings: ArrayLike, gain: ArrayLike | None = None) -> np.ndarray:
        """Checked readings (count, m[, channels]) over the gain, as (count, channels, m)."""
        y, m = np.atleast_2d(checks.finite_real(readings, "readings")), self.patterns.shape[0]
        if y.ndim > 3 or y.shape[1] != m or not y.size:
            raise InputError(
                f"readings for {m} patterns must have shape (count, {m}[, channels]), not {y.shape}"
            )
        y = y.reshape(len(y), m, -1).swapaxes(1, 2)
        if gain is None and len(self.gain) == 1:
            return y / float(self.gain[0])
        return y / _gain_column(self.gain if gain is None else gain, y.shape[1]).astype(y.dtype)

    def usable_readings(
        self, readings: ArrayLike, valid: ArrayLike | None, gain: ArrayLike | None = None
    ) -> tuple[np.ndarray, Groups]:
        """`to_default_scale` with invalid readings zeroed, and the acquisitions grouped by which
        of theirs are valid: a list of (mask of readings, numbers of acquisitions)."""
        values, m = np.atleast_2d(checks.floating(readings, "readings")), self.patterns.shape[0]
        if valid is None:
            return self.to_default_scale(values, gain), [(np.ones(m, bool), np.arange(len(values)))]
        masks = np.atleast_2d(np.asarray(valid, bool))
        if masks.shape not in ((1, m), (len(values), m)) or not masks.any(axis=1).all():
            raise InputError(f"`valid` needs {m} booleans for each acquisition, not all false")
        if values.shape[1] == m and not masks.all():
            values = np.where(masks.reshape(masks.shape + (1,) * (values.ndim - 2)), values, 0)
        y = self.to_default_scale(values, gain)
        if (masks == masks[0]).all():
            return y, [(masks[0], np.arange(len(y)))]
        groups: dict[bytes, list[int]] = {}
        for item, mask in enumerate(masks):
            groups.setdefault(mask.tobytes(), []).append(item)
        return y, [(masks[items[0]], np.array(items)) for items in groups.values()]

    def deviations(
        self, y: np.ndarray, noise: ArrayLike | None, gain: ArrayLike | None = None
    ) -> np.ndarray | None:
        """The noise's deviation (count, channels) in readings y on the default scale, if known.

        It is `noise`, in the lab's units, or else this camera's own if that is only Gaussian.
        """
        if noise is not None:
            checks.at_least(float(np.asarray(noise).min()), 0, "the noise")
            noise = np.divide(noise, np.abs(self.gain if gain is None else gain))
        elif not (self.noise.drift or self.noise.photon or self.uncertainty):
            noise = self.noise.gaussian or None
        return None if noise is None else np.broadcast_to(noise, y.shape[:2])

    def gain_from_white(self, readings: ArrayLike, valid: ArrayLike | None = None) -> np.ndarray:
        """The gain of each channel, from readings of a scene that is 1 everywhere.

        Parameters
        ----------
        readings : array_like (count, m[, channels])
        valid : array_like of bool (m,) or (count, m), optional
            False for readings to leave out.

        Returns
        -------
        ndarray (channels,)
        """
        y, groups = self.usable_readings(readings, valid, 1.0)
        white = self.operator.forward(np.ones(self.operator.shape[1]))
        energy = sum(len(items) * np.sum(white[kept] ** 2) for kept, items in groups)
        if not energy:
            raise InputError("these patterns read zero for a white scene: pass the gain itself")
        return y.sum(axis=0) @ white / energy

    def has_patterns_of(self, other: Camera) -> bool:
        """Whether `other` is meant to show the same patterns."""
        return self.size == other.size and are_equal(self.patterns, other.patterns)

    def save(self, path: PathLike) -> None:
        """Write the calibration as one .npz.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        save_values(path, "calibration", camera=self)

    @classmethod
    def load(cls, path: PathLike) -> Camera:
        """Read what `save` wrote.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        Camera
        """
        with open_archive(path, "calibration") as archive:
            return replace(archive["camera"])


def _stored_camera(size: Any, noise: Noise, gain: Any, **rest: Any) -> Camera:
    return Camera(as_size(size), noise=replace(noise), gain=tuple(gain), **rest)


register("camera", build=_stored_camera)(Camera)


def _gain_column(gain: ArrayLike, channels: int) -> np.ndarray:
    column = checks.finite_real(gain, "the gain").reshape(-1, 1)
    if len(column) not in (1, channels):
        raise InputError(f"there are gains for {len(column)} channels, and readings for {channels}")
    if not column.all():
        raise InputError("the gain must not be zero")
    return column if (column != 1).any() else column.astype(np.float32)
