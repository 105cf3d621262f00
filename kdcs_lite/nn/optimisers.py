"""Adam, and Adam in the eigenbasis of the gradients. They change nothing in place."""

import math
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..kernels.buffers import returnable
from ..kernels.moments import adam
from .gradients import Params

State = dict[str, np.ndarray]


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba's optimiser:

    m ← β₁ m + (1 − β₁) g,   v ← β₂ v + (1 − β₂) g²,   θ ← θ − rate · m̂ / (√v̂ + ε)

    with m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).

    Parameters
    ----------
    beta1, beta2, epsilon : float, optional
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def update(
        self, params: Params, gradients: Params, state: State, t: int, rate: float
    ) -> tuple[Params, State]:
        """Step t = 1, 2, ...; the first state is {}. Parameters of one shape move as one stack."""
        groups: dict[tuple, list[str]] = {}
        for name, p in params.items():
            groups.setdefault((p.shape, p.dtype), []).append(name)
        new_params = dict(params)
        new_state: State = {}
        for index, ((shape, dtype), names) in enumerate(groups.items()):
            prefix = f"{index}."
            own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            stack = returnable((len(names), *shape), dtype)
            for i, name in enumerate(names):
                stack[i] = gradients[name]
            moved, own = self._direction(stack, own, t)
            moved *= -rate
            for i, name in enumerate(names):
                new_params[name] = row = moved[i, ...]
                row += params[name]
            new_state.update((prefix + k, v) for k, v in own.items())
        return new_params, new_state

    def _direction(self, g: np.ndarray, state: State, t: int) -> tuple[np.ndarray, State]:
        m, v = (state[k] if k in state else np.zeros_like(g) for k in "mv")
        direction, m, v = adam(checks.real(g), m, v, (self.beta1, self.beta2), self.epsilon, t)
        return direction, {"m": m, "v": v}


@dataclass(frozen=True)
class Soap(Adam):
    """Adam on gradients rotated, along each axis a, into the eigenvectors Q_a of L_a = E[G_a G_aᵀ].

    G_a is the gradient unfolded along that axis. This is SOAP (Vyas et al., 2024). A step costs
    more than Adam's, and short runs need far fewer.

    Parameters
    ----------
    beta1, beta2, epsilon : float, optional
        As in Adam.
    refresh : int, optional
        Steps between eigendecompositions.
    memory : float, optional
        Of the running means L_a.
    largest : float, optional
        It bounds each entry's step while v lags behind a new basis.
    """

    beta2: float = 0.99
    epsilon: float = 1e-12
    refresh: int = 20
    memory: float = 0.95
    largest: float = 2.0

    def _direction(self, g: np.ndarray, state: State, t: int) -> tuple[np.ndarray, State]:
        if g.ndim < 3:
            return super()._direction(g, state, t)
        # (stack, a filter's taps, inputs, outputs)
        G, state = g.reshape(len(g), -1, *g.shape[-2:]), dict(state)
        axes = (1, 2, 3)
        if t < self.refresh or t % 2 == 0:
            for a in axes:
                G_a = G.swapaxes(1, a).reshape(len(G), G.shape[a], -1)
                state[f"L{a}"] = self.memory * state.get(f"L{a}", 0) + G_a @ G_a.mT
        if t % self.refresh == 0 or (t < self.refresh and math.log2(t).is_integer()):
            for a in axes:
                Q = np.linalg.eigh(state[f"L{a}"])[1]
                if "m" in state:
                    state["m"] = _along(state["m"], a, state[f"Q{a}"].mT @ Q)
                state[f"Q{a}"] = Q
        for a in axes:
            G = _along(G, a, state[f"Q{a}"])
        direction, moments = super()._direction(G, state, t)
        direction = direction.clip(-self.largest, self.largest)
        for a in axes:
            direction = _along(direction, a, state[f"Q{a}"].mT)
        return direction.reshape(g.shape), state | moments


def _along(G: np.ndarray, axis: int, Q: np.ndarray) -> np.ndarray:
    """Contract one axis of each tensor in the stack G with the rows of its own matrix in Q."""
    count, size = len(G), G.shape[axis]
    if axis == G.ndim - 1:
        return (G.reshape(count, -1, size) @ Q).reshape(G.shape)
    before = math.prod(G.shape[1:axis])
    return (Q.mT[:, None] @ G.reshape(count, before, size, -1)).reshape(G.shape)
