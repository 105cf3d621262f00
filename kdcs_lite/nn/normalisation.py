"""Batch normalisation (Ioffe and Szegedy, 2015) as one primitive."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive


def batch_norm(x: Any, scale: Any, shift: Any, *, epsilon: float = 1e-3) -> Any:
    """scale · (x − mean) / √(variance + ε) + shift, with the moments of x's columns.

    Parameters
    ----------
    x : ndarray, (batch, n)
    scale, shift : ndarray, (n,)
    epsilon : float, optional

    Returns
    -------
    ndarray, (batch, n)
    """
    return _batch_norm(x, scale, shift, epsilon=epsilon, kept=[])


@primitive
def _batch_norm(x: Any, scale: Any, shift: Any, *, epsilon: float, kept: list) -> np.ndarray:
    centred = x - x.mean(axis=0)
    inverse = (np.einsum("ij,ij->j", centred, centred) / len(x) + epsilon) ** -0.5
    kept += centred, inverse
    return centred * (inverse * scale) + shift


def _batch_norm_vjp(argnums: Sequence[int], _: Any, args: Any, kwargs: Any) -> Any:
    (centred, inverse), scale = kwargs["kept"], args[1]

    def vjp(g: np.ndarray) -> list[np.ndarray]:
        d_shift, d_scale = g.sum(axis=0), np.einsum("ij,ij->j", g, centred) * inverse
        dx = centred * (-d_scale * inverse / len(g)) + g - d_shift / len(g)
        dx *= inverse * scale
        return [(dx, d_scale, d_shift)[i] for i in argnums]

    return vjp


defvjp_argnums(_batch_norm, _batch_norm_vjp)
