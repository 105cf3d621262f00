"""The two distillation losses of Jacome et al., for any unrolled network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from .. import checks
from ..errors import InputError
from ..nn import weighted_sum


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
    """The weights λ_grad and λ_o of the two losses."""

    gradient: float = 1e-3
    output: float = 1e-3

    def __post_init__(self) -> None:
        checks.at_least(self.gradient, 0, "λ_grad")
        checks.at_least(self.output, 0, "λ_o")


def _norms(gap: np.ndarray) -> np.ndarray:
    rows = gap.reshape(len(gap), -1)
    return np.sqrt(np.vecdot(rows, rows)).reshape((-1,) + (1,) * (gap.ndim - 1))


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


def distillation_loss(
    student: Sequence[Stage], teacher: Sequence[Stage], weights: Distillation
) -> Any:
    """λ_grad Σ_i log(i) ‖g_s^i − g_t^i‖₂ + λ_o Σ_i log(i) ‖x_s^i − x_t^i‖₂,   i = 1..L."""
    if len(student) != len(teacher):
        raise InputError(f"the teacher has {len(teacher)} stages and the student {len(student)}")
    factors, distances = [], []
    for i, (s, t) in enumerate(zip(student[1:], teacher[1:], strict=True), start=2):  # log 1 = 0
        if weights.gradient:
            factors.append(weights.gradient * math.log(i))
            distances.append(mean_distance(s.g, t.g))
        if weights.output:
            factors.append(weights.output * math.log(i))
            distances.append(mean_distance(s.x, t.x))
    return weighted_sum(factors, *distances)
