"""The two distillation losses of Jacome et al., for any unrolled network."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from .. import checks
from ..errors import InputError
from ..nn import constant, energy, lerp, squared_error, weighted_sum

Read = Callable[[np.random.Generator], Any]


@dataclass(frozen=True)
class Stage:
    """What one stage of an unrolled network gives: its estimate x, and the fidelity gradient there.

    `fidelity` maps x to A_kᵀ(A_k x − y). It runs only if g is read.
    """

    x: Any
    fidelity: Callable[[Any], Any]

    @cached_property
    def g(self) -> Any:
        return self.fidelity(self.x)


@dataclass(frozen=True)
class Distillation:
    """How a student uses its teacher. The defaults are the losses as the paper prints them.

    gradient, output: the weights λ_grad and λ_o.
    norm: of a sample's gap e with n entries. "l2" is ‖e‖, "squared" is ‖e‖², "mean" is ‖e‖²/n.
    last: match only this many final stages. The two networks may then differ in depth.
    readings: what the teacher sees. "own" are independent readings with its own error, "part" are
        such readings from the student's random draws, and "student" are the student's.
    soft: the task loss aims at (1 − soft) x + soft · the teacher's last estimate, on the batches
        where the teacher is nearer to x than the student is.
    rate: multiplies the learning rate of a student that starts from its teacher's weights.
    """

    gradient: float = 1e-3
    output: float = 1e-3
    norm: str = "l2"
    last: int | None = None
    readings: str = "own"
    soft: float = 0.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        checks.at_least(self.gradient, 0, "λ_grad")
        checks.at_least(self.output, 0, "λ_o")
        checks.one_of(self.norm, ("l2", "squared", "mean"), "norm")
        checks.one_of(self.readings, ("own", "part", "student"), "kind of readings")
        checks.positive(self.rate, "the factor on the rate")
        if self.last is not None:
            checks.whole(self.last, 1, "the number of stages to match")
        if not 0 <= self.soft <= 1:
            raise InputError(f"the teacher's share of the target must be 0 to 1, not {self.soft}")

    @property
    def runs_teacher(self) -> bool:
        return bool(self.gradient or self.output or self.soft)

    def check_depths(self, student: int, teacher: int) -> None:
        if (self.gradient or self.output) and (self.last or max(student, teacher)) > min(
            student, teacher
        ):
            raise InputError(
                f"the teacher has {teacher} stages and the student {student}, so "
                f"{self.last or 'all'} of them cannot be matched"
            )

    def both_readings(
        self, student: Read, teacher: Read, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        """What each network sees, given how each one's sensor reads the batch."""
        teacher_rng = copy.deepcopy(rng) if self.readings == "part" else rng
        ours = student(rng)
        return ours, ours if self.readings == "student" else teacher(teacher_rng)

    def target(self, x: np.ndarray, student: Sequence[Stage], teacher: Sequence[Stage]) -> Any:
        """What the task loss aims at. From the student's own readings y, a good teacher gives
        nearly E[x | y]: x without the part that no network could know."""
        if not self.soft:
            return x
        ours, theirs = (squared_error(constant(stages[-1].x), x) for stages in (student, teacher))
        if not theirs < ours:
            return x
        return lerp(x, teacher[-1].x.astype(x.dtype, copy=False), self.soft)


# What a camera's teacher does by default: the winner of the distillation study.
SOFT_TARGETS = Distillation(0.0, 0.0, readings="student", soft=1.0, rate=0.5)


def _norms(gap: np.ndarray) -> np.ndarray:
    return np.sqrt(energy(gap)).reshape((-1,) + (1,) * (gap.ndim - 1))


@primitive
def mean_distance(ours: Any, theirs: np.ndarray) -> Any:
    """‖ours − theirs‖₂ for each sample on the first axis, averaged. `theirs` is constant."""
    return _norms(ours - theirs).sum() / len(ours)


def _mean_distance_vjp(_: Any, ours: np.ndarray, theirs: np.ndarray) -> Any:
    def vjp(g: np.ndarray) -> np.ndarray:
        # ∂‖e‖/∂e = e / ‖e‖, and 0 at e = 0
        gap = ours - theirs
        norms = _norms(gap)
        return gap * (g / (len(gap) * np.where(norms == 0, 1, norms)))

    return vjp


defvjp(mean_distance, _mean_distance_vjp)


def distillation_loss(student: Sequence[Stage], teacher: Sequence[Stage], how: Distillation) -> Any:
    """λ_grad Σ_i log(i) ‖g_s^i − g_t^i‖₂ + λ_o Σ_i log(i) ‖x_s^i − x_t^i‖₂,   i = 1..L."""
    how.check_depths(len(student), len(teacher))
    factors, distances = [], []
    for back in range(1, min(how.last or len(student), len(student) - 1) + 1):  # log 1 = 0
        for weight, part in ((how.gradient, "g"), (how.output, "x")):
            if weight:
                ours, theirs = getattr(student[-back], part), getattr(teacher[-back], part)
                count = {"l2": 1, "squared": len(theirs), "mean": theirs.size}[how.norm]
                factors.append(weight * math.log(len(student) + 1 - back) / count)
                distances.append(
                    (mean_distance if how.norm == "l2" else squared_error)(ours, theirs)
                )
    return weighted_sum(factors, *distances)
