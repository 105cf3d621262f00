"""A radio's fixed impairments at both ends of a link, in real form:

    y = R (H T x + w_before) + w_after

R and T hold all real parts and then all imaginary parts, so each is a map u ↦ P u + Q ū. P has
each antenna's gain and phase on its diagonal, and coupling off it. Q is the image of IQ imbalance.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of, register
from .constellations import Constellation

LEAST_POWER = 1e-8  # of a direction of R, beside its mean of 1: a dead antenna has this little


def real_matrix(P: np.ndarray) -> np.ndarray:
    """[[Re P, −Im P], [Im P, Re P]] of complex matrices (..., i, j). Real ones stay as they are."""
    return np.block([[P.real, -P.imag], [P.imag, P.real]]) if P.dtype.kind == "c" else P


def real_vector(u: np.ndarray) -> np.ndarray:
    """[Re u, Im u] of complex vectors (..., i). Real ones stay as they are."""
    return np.concatenate([u.real, u.imag], axis=-1) if u.dtype.kind == "c" else u


def complex_vector(v: np.ndarray) -> np.ndarray:
    """The inverse of `real_vector`."""
    re, im = np.split(v, 2, axis=-1)
    return re + 1j * im


def times(A: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A x for matrices (..., i, j) and vectors (..., j)."""
    return (A @ x[..., None])[..., 0]


def direct_and_image(M: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P and Q of the map u ↦ P u + Q ū whose real form is M."""
    (a, b), (c, d) = (np.hsplit(half, 2) for half in np.vsplit(M, 2))
    return (a + d + 1j * (c - b)) / 2, (a - d + 1j * (c + b)) / 2


@register("radio")
@dataclass(frozen=True)
class Radio:
    """The impairments that `calibrate` found, or that `simulate` applies. `print` reports them.

    Parameters
    ----------
    R, T : ndarray (2 rx, 2 rx), ndarray (2 tx, 2 tx)
        The receiver and the transmitter, in real form.
    noise : tuple of float
        The variances of w_before and w_after, as multiples of the one that is stated.
    uncertainty : float
        The error of R and T, as the variance of an error in each entry of H.
    real : bool
        For real channels and noise, where R is (rx, rx) and T is (tx, tx).
    findings : dict
        What `calibrate` chose and why.
    """

    R: np.ndarray = field(repr=False)
    T: np.ndarray = field(repr=False)
    noise: tuple[float, float] = (0.0, 1.0)
    uncertainty: float = 0.0
    real: bool = False
    findings: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for name in "RT":
            M = checks.finite_real(getattr(self, name), name).astype(float, copy=False)
            if M.ndim != 2 or M.shape[0] != M.shape[1] or len(M) % self.parts or not M.any():
                raise InputError(f"{name} must be a square matrix in real form, and not zero")
            object.__setattr__(self, name, M)
        checks.at_least(min(*self.noise, self.uncertainty), 0, "each variance")
        checks.positive(self.noise[0] + self.noise[1], "the noise")

    @classmethod
    def ideal(cls, tx: int, rx: int, real: bool = False) -> Radio:
        """A radio with no impairments."""
        return cls(np.eye(rx * (2 - real)), np.eye(tx * (2 - real)), real=real)

    @classmethod
    def random(
        cls,
        tx: int,
        rx: int,
        *,
        gain_db: float = 1.0,
        phase_deg: float = 10.0,
        iq_db: float = 0.5,
        iq_deg: float = 3.0,
        coupling_db: float | None = None,
        noise_before: bool = False,
        real: bool = False,
        seed: int = 0,
    ) -> Radio:
        """A radio whose antennas each have errors of their own.

        Parameters
        ----------
        tx, rx : int
        gain_db, phase_deg : float
            The standard deviations of the antennas' gains and phases.
        iq_db, iq_deg : float
            Those of the I branch's gain over the Q branch's, and of their angle about 90°.
        coupling_db : float, optional
            Between neighbours, such as −20, with random phases. It falls as 1 / distance.
        noise_before : bool
            The noise passes through the receiver's impairments.
        real : bool
            For a real link, which has only gains and coupling.
        seed : int

        Returns
        -------
        Radio

        Examples
        --------
        >>> Radio.random(2, 4, gain_db=0, iq_db=0).antennas("tx")["iq_db"].round(6) + 0
        array([0., 0.])
        """
        checks.whole(seed, 0, "the seed")
        rng, spreads = np.random.default_rng([seed, 0, 4]), (gain_db, phase_deg, iq_db, iq_deg)
        checks.at_least(np.min(spreads), 0, "each impairment's spread")
        if coupling_db is not None and not coupling_db < 0:
            raise InputError(f"the coupling must be below 0 dB, such as -20, not {coupling_db}")

        def transmitter(count: int) -> np.ndarray:
            checks.whole(count, 1, "each number of antennas")
            gain, phase, ratio, skew = rng.normal(size=(4, count)) * np.c_[list(spreads)]
            g = 10 ** (gain / 20) * np.exp(1j * np.radians(phase))
            half = 10 ** (ratio / 40) * np.exp(-0.5j * np.radians(skew))
            distance = abs(np.subtract.outer(range(count), range(count)))
            leak = 0 if coupling_db is None else 10 ** (coupling_db / 20) / np.maximum(distance, 1)
            C = np.where(distance, leak * np.exp(2j * np.pi * rng.random(distance.shape)), 1)
            if real:
                return np.sign(C.real) * abs(C * g)
            branches = np.hstack([C * g * half, 1j * C * g / half])  # what I and Q each send
            return np.vstack([branches.real, branches.imag])

        # A receiver has the same parts in the reverse order.
        noise = float(noise_before), float(not noise_before)
        return cls(transmitter(rx).T, transmitter(tx), noise, real=real)

    @property
    def parts(self) -> int:
        """The real numbers in each entry of y."""
        return 2 - self.real

    @property
    def shape(self) -> tuple[int, int]:
        """(rx, tx)."""
        return len(self.R) // self.parts, len(self.T) // self.parts

    def check_fits(self, H: np.ndarray, real: bool) -> None:
        """Refuse channels (..., rx, tx) of another size, or a link that is not likewise real."""
        if H.shape[-2:] != self.shape or real != self.real:
            ours, theirs = (
                f"a {'real' if is_real else 'complex'} link of {rx} rx and {tx} tx"
                for (rx, tx), is_real in ((self.shape, self.real), (H.shape[-2:], real))
            )
            raise InputError(f"the calibration is for {ours}, not {theirs}")

    @property
    def changes_nothing(self) -> bool:
        """Whether `calibrate` kept no impairment, and found the noise as it was stated."""
        return self.findings.get("chosen") == "none" and "misstated" not in self.findings

    def corrected(self, V: np.ndarray) -> np.ndarray:
        """The stated noise variances, or the measured if `calibrate` found just these wrong."""
        stated, measured = self.findings.get("misstated", (np.nan, np.nan))
        if not np.isclose(V.mean(), stated, rtol=0.01, atol=0):
            return V
        return V * (measured / stated) if stated else V + measured

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """d and U of R Rᵀ = U diag(d) Uᵀ. The entries of Uᵀ y have independent noise."""
        d, U = np.linalg.eigh(self.R @ self.R.T)
        return np.maximum(d, LEAST_POWER * d.mean()), U

    def variances(self, V: np.ndarray, E: np.ndarray, energy: float = 1.0) -> np.ndarray:
        """Those of Uᵀ y (..., m) given symbols of this energy, from the stated V and E (...)."""
        (before, after), sent = self.noise, energy * np.sum(self.T**2) / self.parts  # mean ‖T x‖²
        through = before * V + (E + self.uncertainty) * sent
        return (through[..., None] * self.directions[0] + after * V[..., None]) / self.parts

    def read(
        self, H: np.ndarray, x: np.ndarray, V: np.ndarray, E: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Simulated y (count, rx) for H (count, rx, tx), x (count, tx) and variances (count,)."""
        kind = float if self.real else complex
        y = times(real_matrix(H.astype(kind)), real_vector(x.astype(kind)) @ self.T.T) @ self.R.T
        y += (rng.normal(size=y.shape) * self.variances(V, E) ** 0.5) @ self.directions[1].T
        return y if self.real else complex_vector(y)

    def applied(
        self, H: np.ndarray, y: np.ndarray, V: Any, E: Any, constellation: Constellation
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, Any, Any]:
        """H', G, y', V' and E' of the same link, as y' = (H' + E') x + G x̄ + w' with white w'.

        H is (..., rx, tx), y (..., rx), and the variances (...). Without V, y stays as it is.
        """
        self.check_fits(H, H.dtype.kind == y.dtype.kind == "f" and constellation.axes == 1)
        if self.changes_nothing:
            return H, None, y, V, E
        tx, (d, U) = self.shape[1], self.directions
        energy, level = (
            constellation.axes * constellation.energy,
            self.noise @ np.array([d.mean(), 1]),
        )
        error = (E + self.uncertainty) * d.mean() * np.mean(self.T**2) * len(self.T)
        if V is None:
            U, scale = np.eye(len(U)), np.ones(len(U))
        else:
            V, error = self.corrected(np.asarray(V)), error / level
            noise = V + (V + error == 0)  # With no noise at all, any amount gives the weights.
            wanted = (noise + error * tx * energy)[..., None] / self.parts
            scale = np.sqrt(wanted / self.variances(noise, np.asarray(E), energy))
        single = np.finfo(np.result_type(H, y)).dtype
        T, R, U, scale = (M.astype(single) for M in (self.T, self.R, U, scale))
        with np.errstate(invalid="ignore"):  # Vectors that are not finite are skipped later.
            columns = np.tensordot(
                H, T if self.real else complex_vector(T.T).T, 1
            ).mT  # those of H T
            A = np.tensordot(real_vector(columns), R.T @ U, 1) * scale[..., None, :]
            y = np.tensordot(real_vector(y if self.real else y + 0j), U, 1) * scale
            if self.real:
                return A.mT, None, y, V, error
            of_real, of_imaginary = np.split(complex_vector(A / 2).mT, 2, axis=-1)
            turned = 1j * of_imaginary
            return of_real - turned, of_real + turned, complex_vector(y), V, error

    def antennas(self, end: str) -> dict[str, np.ndarray]:
        """Each antenna's impairments at one end, in engineers' units.

        Parameters
        ----------
        end : {"rx", "tx"}

        Returns
        -------
        dict of ndarray (antennas,)
            "gain_db" and "phase_deg" against the end's mean; "iq_db", the I branch's gain over the
            Q branch's; "iq_deg", their angle less 90°; "image_rejection_db"; and "coupling_db",
            the strongest leak between the antenna and another.
        """
        checks.one_of(end, ("rx", "tx"), "end")
        P, Q = self._maps(end)
        g, q = np.diag(P), np.diag(Q)
        # What the I and the Q branch each send or, conjugated, each listen to.
        I_branch, Q_branch = (g + q, g - q) if end == "tx" else (g.conj() + q, g.conj() - q)
        with np.errstate(divide="ignore", invalid="ignore"):
            own, ratio = abs(g), I_branch / Q_branch
            leaks = abs(P - np.diag(g)) / (own if end == "tx" else own[:, None])
            return {
                "gain_db": 20 * np.log10(own / abs(_common(g))),
                "phase_deg": np.angle(g / _common(g), deg=True),
                "iq_db": 20 * np.log10(abs(ratio)),
                "iq_deg": -np.angle(ratio, deg=True),
                "image_rejection_db": 20 * np.log10(own / abs(q)),
                "coupling_db": 20 * np.log10(leaks.max(axis=int(end == "rx"))),
            }

    def common(self, end: str) -> complex:
        """An end's mean gain and phase. Readings tell only the product of the two ends'."""
        return _common(np.diag(self._maps(end)[0]))

    def _maps(self, end: str) -> tuple[np.ndarray, np.ndarray]:
        M = self.R if end == "rx" else self.T
        return (M, 0 * M) if self.real else direct_and_image(M)

    def __str__(self) -> str:
        common = self.common("rx") * self.common("tx")
        lines = [
            *self._choice(),
            f"both ends together: gain {20 * np.log10(abs(common)):+.2f} dB, phase "
            f"{np.angle(common, deg=True):+.1f}°. Readings cannot tell which end has it",
            "antenna  gain dB  phase °    IQ dB     IQ °   IRR dB  coupling dB",
        ]
        for end in ("rx", "tx"):
            for i, row in enumerate(np.transpose([*self.antennas(end).values()])):
                cells = (f"{value:9.2f}" if abs(value) < 200 else f"{'-':>9}" for value in row)
                lines.append(f"{end} {i:<4}{''.join(cells)}")
        return "\n".join([*lines, *self.findings.get("notes", ())])

    def _choice(self) -> list[str]:
        if "chosen" not in (found := self.findings):
            return []
        return [
            f"from {found['vectors']} vectors of {'un' * found['blind']}known symbols",
            "held-out log likelihood, in bits for each vector:",
            *(
                f"  {name:27}{bits:+8.2f}{'  kept' * (name == found['chosen'])}"
                for name, bits in found["held_out_bits"].items()
            ),
            "noise: {:.2g} times the stated variance before the receiver's impairments, and {:.2g} "
            "after".format(*self.noise),
        ]

    def save(self, path: PathLike) -> None:
        """Write the radio as one .npz.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        save_values(path, "radio calibration", **fields_of(self))

    @classmethod
    def load(cls, path: PathLike) -> Radio:
        """Read what `save` wrote.

        Parameters
        ----------
        path : path

        Returns
        -------
        Radio
        """
        with open_archive(path, "radio calibration") as archive:
            return cls(*archive.values("R", "T", "noise", "uncertainty", "real", "findings"))


def _common(g: np.ndarray) -> complex:
    """The root mean square of complex gains, at the phase of their sum."""
    return np.sqrt(np.mean(abs(g) ** 2)) * np.exp(1j * np.angle(g.sum()))
