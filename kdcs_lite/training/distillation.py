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
def mean_norm(gap: Any) -> Any:
    """‖gap‖₂ for each sample on the first axis, averaged."""
    return _norms(gap).mean()


def _mean_norm_vjp(_: Any, gap: np.ndarray) -> Any:
    # ∂‖e‖/∂e = e / ‖e‖, and 0 at e = 0
    norms = _norms(gap)
    return lambda g: gap * (g / (len(gap) * np.where(norms == 0, 1, norms)))


defvjp(mean_norm, _mean_norm_vjp)


def distillation_loss(
    student: Sequence[Stage], teacher: Sequence[Stage], weights: Distillation
) -> Any:
    """λ_grad Σ_i log(i) ‖g_s^i − g_t^i‖₂ + λ_o Σ_i log(i) ‖x_s^i − x_t^i‖₂,   i = 1..L."""
    if len(student) != len(teacher):
        raise InputError(f"the teacher has {len(teacher)} stages and the student {len(student)}")
    loss = 0.0
    for i, (s, t) in enumerate(zip(student[1:], teacher[1:], strict=True), start=2):  # log 1 = 0
        if weights.gradient:
            loss = loss + weights.gradient * math.log(i) * mean_norm(s.g - t.g)
        if weights.output:
            loss = loss + weights.output * math.log(i) * mean_norm(s.x - t.x)
    return loss
