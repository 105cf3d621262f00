"""From what the checks find to a refusal, or to pictures that carry their fit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...consistency import Fit, enforce
from ..faults.model import Faults

LEAST_READINGS = 16  # Fewer show nothing for certain.


class Finding(NamedTuple):
    """A `problem` in the acquisitions that `failed` (count,), and the `advice` that cures it."""

    failed: np.ndarray
    problem: str
    advice: str


def judged(fit: Fit, findings: Iterable[Finding], force: bool) -> Fit:
    """Refuse the first finding or, if `force` is set, add them all to the fit."""
    for failed, problem, advice in findings:
        own = enforce(Fit(fit.residual, ~failed), problem=problem, otherwise=advice, force=force)
        fit = replace(fit, passed=fit.passed & own.passed).noting(*own.notes)
    return fit


class Pictures(np.ndarray):
    """An array of images (count, height, width[, channels]) that carries its `fit`.

    Attributes
    ----------
    fit : Fit or None
        How well each image explains its readings. Arrays made from this one have none.
    error : ndarray or None
        If it was asked for, each pixel's likely error: nine in ten lie within it of the truth.
    faults : dict of int to Faults
        The instrument's faults that were removed, by the number of the acquisition.
    """

    fit: Fit | None = None
    error: np.ndarray | None = None
    faults: Mapping[int, Faults] = MappingProxyType({})

    @classmethod
    def of(
        cls,
        images: np.ndarray,
        fit: Fit,
        error: np.ndarray | None = None,
        faults: Mapping[int, Faults] = faults,
    ) -> Pictures:
        """A view of `images` with this fit."""
        pictures = images.view(cls)
        pictures.fit, pictures.error, pictures.faults = fit, error, faults
        return pictures

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return Pictures.of, (np.asarray(self), self.fit, self.error, dict(self.faults))

    def __repr__(self) -> str:
        return repr(np.asarray(self))
