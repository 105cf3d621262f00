"""The two distillation losses of Jacome et al., and soft targets, for any unrolled network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import autograd.numpy as anp

from .. import checks
from ..errors import InputError
from ..nn import constant


@dataclass(frozen=True)
class Stage:
    """What one stage of an unrolled network gives: its estimate x, and the fidelity gradient there.

    Parameters
    ----------
    x : ndarray, (batch, ...)
    fidelity : callable, optional
        From x to g = A_kᵀ(A_k x − y). It runs only if `g` is read, as the gradient loss does.
    """

    x: Any
    fidelity: Callable[[Any], Any] | None = None

    @cached_property
    def g(self) -> Any:
        """The fidelity gradient at x, (batch, ...)."""
        if self.fidelity is None:
            raise InputError("the loss on gradients needs each Stage's `fidelity`")
        return self.fidelity(self.x)


@dataclass(frozen=True)
class Distillation:
    """How a student uses its teacher. The defaults are the two losses of the paper.

    Parameters
    ----------
    gradient, output : float, optional
        The weights λ_grad and λ_o of `distillation_loss`.
    norm : {"l2", "squared", "mean"}, optional
        Of a sample's gap e with n entries: ‖e‖, ‖e‖² or ‖e‖²/n.
    last : int, optional
        Match only this many final stages. The two networks may then differ in depth.
    readings : {"own", "part", "student"}, optional
        What the teacher sees: independent readings with its own error, such readings from the
        student's random draws, or the student's readings.
    soft : float, optional
        The teacher's share of the `target`, from 0 to 1.
    rate : float, optional
        Multiplies the learning rate of a student that starts from its teacher's weights.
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
        """Whether the teacher's stages are needed at each step, and not just its weights."""
        return bool(self.gradient or self.output or self.soft)

    @property
    def teacher_observes(self) -> bool:
        """Whether the teacher needs readings of its own."""
        return self.runs_teacher and self.readings != "student"

    def check_depths(self, student: int, teacher: int) -> None:
        """Refuse numbers of stages that cannot be matched."""
        matched = self.last or max(student, teacher)
        if (self.gradient or self.output) and matched > min(student, teacher):
            raise InputError(
                f"the teacher has {teacher} stages and the student {student}, so "
                f"{self.last or 'all'} of them cannot be matched"
            )

    def target(
        self, x: Any, student: Sequence[Stage], teacher: Sequence[Stage], leads: Any = None
    ) -> Any:
        """What the student's own loss aims at, for the teacher's last estimate x_t:

            x + soft · (x_t − x)   if the teacher leads on this batch,   else x

        From the student's own readings y, a good teacher gives nearly E[x | y]: x without the part
        that no network could know. The batch is judged as a whole, since a choice for each sample
        would bring that part back.

        Parameters
        ----------
        x : ndarray, (batch, ...)
            The true signals.
        student, teacher : list of Stage
        leads : bool, optional
            The verdict on the whole batch, where these are only some of its samples.

        Returns
        -------
        ndarray, (batch, ...)
            No gradient flows through it.
        """
        if not self.soft:
            return x
        leads = teachers_lead(x, student, teacher) > 0 if leads is None else leads
        return anp.where(leads, x + self.soft * (_like(x, constant(teacher[-1].x)) - x), x)

    def distance(self, ours: Any, theirs: Any) -> Any:
        """The `norm` of each sample's gap between two arrays (batch, ...), averaged."""
        squares = squared_norms(ours - _like(ours, theirs))
        if self.norm == "l2":
            zero = constant(squares) == 0  # where the gradient is taken as 0, not as 0/0
            return anp.sum(anp.sqrt(squares + zero) - zero) / len(ours)
        return anp.sum(squares) / (len(ours) if self.norm == "squared" else ours.size)


# What a teacher does by default: the winner of the distillation study.
SOFT_TARGETS = Distillation(0.0, 0.0, readings="student", soft=1.0, rate=0.5)


def distillation_loss(student: Sequence[Stage], teacher: Sequence[Stage], how: Distillation) -> Any:
    """λ_grad Σ_i log(i) ‖g_s^i − g_t^i‖₂ + λ_o Σ_i log(i) ‖x_s^i − x_t^i‖₂,   i = 1..L.

    Parameters
    ----------
    student, teacher : list of Stage
        Real or complex. If their depths differ, their last stages are paired.
    how : Distillation
        The two weights, the norm, and how many stages are matched.

    Returns
    -------
    scalar
        The mean over the batch's samples.

    Examples
    --------
    >>> import numpy as np
    >>> student, teacher = ([Stage(np.array([x]))] * 2 for x in ([3.0, 4.0], [0.0, 0.0]))
    >>> loss = distillation_loss(student, teacher, Distillation(gradient=0, output=1))
    >>> print(loss / math.log(2))
    5.0
    """
    L, loss = len(student), 0.0
    how.check_depths(L, len(teacher))
    if not (how.gradient or how.output):
        return loss
    first = L + 1 - (how.last or L)
    for i in range(max(first, 2), L + 1):  # log 1 = 0
        s, t = student[i - 1], teacher[i - 1 + len(teacher) - L]
        if how.gradient:
            loss = loss + how.gradient * math.log(i) * how.distance(s.g, t.g)
        if how.output:
            loss = loss + how.output * math.log(i) * how.distance(s.x, t.x)
    return loss


def teachers_lead(x: Any, student: Sequence[Stage], teacher: Sequence[Stage]) -> Any:
    """Σ ‖x_s − x‖² − ‖x_t − x‖² over the samples, for the last estimates. It has no gradient."""
    x_s, x_t = constant(student[-1].x), _like(x, constant(teacher[-1].x))
    return anp.sum(squared_norms(x_s - x) - squared_norms(x_t - x))


def squared_norms(e: Any) -> Any:
    """‖e‖² (batch,) for each sample of a real or complex e (batch, ...). It is differentiable."""
    rows = anp.reshape(e, (len(e), -1))
    squares = anp.real(rows * anp.conj(rows)) if rows.dtype.kind == "c" else rows * rows
    return anp.sum(squares, axis=1)


def _like(ours: Any, theirs: Any) -> Any:
    """`theirs` in the precision of `ours`."""
    same_kind = theirs.dtype != ours.dtype and theirs.dtype.kind == ours.dtype.kind
    return theirs.astype(ours.dtype) if same_kind else theirs
