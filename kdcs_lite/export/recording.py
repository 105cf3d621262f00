"""Recording the primitives that a function calls, with autograd's own tracer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.tracer import Node, trace


class Call(Node):
    """`name(*args, **options)`. An argument that depends on the input is another Call."""

    def __init__(
        self,
        value: Any,
        function: Any,
        args: Any,
        options: Any,
        places: Sequence[int],
        parents: Any,
    ) -> None:
        self.name, self.args, self.options = function.__name__.strip("_"), list(args), options
        self.parents, self.shape = parents, getattr(value, "shape", None)
        for place, parent in zip(places, parents, strict=True):
            self.args[place] = parent

    def initialize_root(self, shape: tuple[int, ...]) -> None:
        self.name, self.args, self.options, self.parents, self.shape = "input", [], {}, (), shape


def record(function: Callable[[Any], Any], example: np.ndarray) -> list[Call]:
    """The calls that the result needs, in the order that they ran, from the input to the result."""
    ran: list[Call] = []

    class Listed(Call):
        def __init__(self, *args: Any) -> None:
            super().__init__(*args)
            ran.append(self)

    ran.append(Listed.new_root(example.shape))
    with np.errstate(all="ignore"):
        needed = {trace(ran[0], function, example)[1]}
    for call in reversed(ran):
        if call in needed:
            needed.update(call.parents)
    return [call for call in ran if call in needed]
