"""The two distillation losses of Jacome et al., for any unrolled network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import autograd.numpy as anp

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


def mean_distance(a: Any, b: Any) -> Any:
    """‖a − b‖₂ for each sample on the first axis, averaged. Its gradient at a = b is zero."""
    gap = anp.reshape(a - b, (len(a), -1))
    squares = anp.sum(gap * gap, axis=1)
    zero = squares == 0
    return anp.sum(anp.sqrt(squares + zero) * ~zero) / len(a)


def distillation_loss(
    student: Sequence[Stage], teacher: Sequence[Stage], weights: Distillation
) -> Any:
    """λ_grad Σ_i log(i) ‖g_s^i − g_t^i‖₂ + λ_o Σ_i log(i) ‖x_s^i − x_t^i‖₂,   i = 1..L."""
    if len(student) != len(teacher):
        raise InputError(f"the teacher has {len(teacher)} stages and the student {len(student)}")
    loss = 0.0
    for i, (s, t) in enumerate(zip(student[1:], teacher[1:], strict=True), start=2):  # log 1 = 0
        if weights.gradient:
            loss = loss + weights.gradient * math.log(i) * mean_distance(s.g, t.g)
        if weights.output:
            loss = loss + weights.output * math.log(i) * mean_distance(s.x, t.x)
    return loss
