"""Layers that are plain array code. Autograd gives their gradients, and the replay their speed."""

from typing import Any

import autograd.numpy as anp


def batch_norm(x: Any, scale: Any, shift: Any, *, epsilon: float = 1e-3) -> Any:
    """scale · (x − mean) / √(variance + ε) + shift, with the moments of x's columns.

    This is the batch normalisation of Ioffe and Szegedy (2015).

    Parameters
    ----------
    x : ndarray, (batch, n)
    scale, shift : ndarray, (n,)
    epsilon : float, optional

    Returns
    -------
    ndarray, (batch, n)
    """
    centred = x - anp.mean(x, axis=0)
    return centred * (scale / anp.sqrt(anp.mean(centred * centred, axis=0) + epsilon)) + shift


def space_to_depth(x: Any) -> Any:
    """Each 2x2 block of pixels as one pixel: (batch, 2h, 2w[, c]) ↦ (batch, h, w, 4c)."""
    batch, h, w = len(x), x.shape[1] // 2, x.shape[2] // 2
    return anp.reshape(anp.swapaxes(anp.reshape(x, (batch, h, 2, w, -1)), 2, 3), (batch, h, w, -1))


def depth_to_space(x: Any) -> Any:
    """The inverse of `space_to_depth`: (batch, h, w, 4c) ↦ (batch, 2h, 2w, c)."""
    batch, h, w, _ = x.shape
    blocks = anp.swapaxes(anp.reshape(x, (batch, h, w, 2, -1)), 2, 3)
    return anp.reshape(blocks, (batch, 2 * h, 2 * w, -1))
