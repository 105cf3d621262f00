"""From a model to its ONNX file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError
from ..files import atomic_write
from ..files.atomic import PathLike
from ..kernels import hadamard, small_systems
from .expansions import gather, scatter
from .functions import Exportable, described, function_of
from .rounding import rounded

OPSET = 18
MOST_BYTES = 2**31 - 2**24  # of constants: the format allows 2 GB in all
FACTOR = 64  # the side of the Hadamard matrices that a transform is made of


def _transformed(x: Any) -> Any:
    """x H, where H of n entries is a Kronecker product of small Hadamard matrices."""
    from scipy.linalg import hadamard as sylvester

    (count, n), left = x.shape, x.shape[1]
    while left > 1:  # Each pass transforms the last digit of the index, and makes it the first.
        side = min(left, FACTOR)
        x = (x.reshape(count, -1, side) @ sylvester(side, x.dtype)).mT.reshape(count, n)
        left //= side
    return x


def _solve(G: Any, diagonal: Any, r: Any, _: bool) -> Any:
    """Gauss-Jordan elimination on [G + diag, I, r]. Positive definite, it needs no pivoting."""
    n, I = r.shape[1], np.eye(r.shape[1], dtype=G.dtype)
    parts = [G + diagonal[..., None] * I, np.broadcast_to(I, G.shape), r[..., None]]
    M = np.concatenate(parts, 2)
    for k in range(n):  # Column k is dropped once it is a unit vector.
        row = M[:, k, None, 1:] / M[:, k, None, :1]
        M = np.where(I[:, k, None] > 0, row, M[:, :, 1:] - M[:, :, :1] * row)
    return np.stack([M[..., n], np.sum(M[..., :n] * I, 2)]), M[..., :n]


EXPANSIONS: dict[Any, Any] = {
    hadamard.subsample: lambda x, rows: gather(_transformed(x), rows),
    hadamard.superpose: lambda y, rows, n: _transformed(scatter(y, rows, n)),
    small_systems.solve: _solve,
}


@dataclass(frozen=True)
class Onnx:
    """A model as ONNX.

    Attributes
    ----------
    proto : onnx.ModelProto
    report : str
        Its inputs, outputs and size.
    """

    proto: Any
    report: str

    def save(self, path: PathLike) -> None:
        """Write the model as one .onnx.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        with atomic_write(path) as file:
            file.write(self.proto.SerializeToString())


def to_onnx(
    model: Exportable, bits: int = 32, *, rx: int | None = None, tx: int | None = None
) -> Onnx:
    """ONNX for a batch of any size. It needs the extra `onnx`.

    Every input and output is float32, with the batch as its first axis.

    Parameters
    ----------
    model : spc.Model, mimo.Model, unrolled.Model or Function
    bits : {8, 16, 32}
        Of the weights; see `rounded`.
    rx, tx : int, optional
        A detector's antennas, if they are not those that it trained with.

    Returns
    -------
    Onnx

    Examples
    --------
    >>> from kdcs_lite import export, spc
    >>> made = to_onnx(export.linear(spc.Camera.hadamard(8, count=16)))
    >>> [tensor.name for tensor in (*made.proto.graph.input, *made.proto.graph.output)]
    ['readings', 'images']
    """
    try:
        from onnx import TensorProto, helper
    except ImportError:
        raise InputError('writing ONNX needs onnx: pip install "kdcs_lite[onnx]"') from None
    from .graph import Graph

    function = function_of(rounded(model, bits), rx, tx)
    recording = function.recorded(EXPANSIONS)
    # An input's name is the user's, and every other name must differ from it.
    output = function.output
    while any(name.startswith(output) for name in function.inputs):
        output += "_"
    g = Graph(f"{output}/")
    given = [g.input(*pair) for pair in zip(function.inputs, recording.inputs, strict=True)]
    inputs, outputs = {name: kind.shape for name, kind in function.inputs.items()}, {}
    for i, result in enumerate(g.translate(recording, given)):
        name, shape = f"{output}_{i}" if i else output, result.shape
        outputs[name] = shape[1:] if shape[:1] == (1,) else shape
        g.cast(g.reshaped(g.expanded(result, shape), outputs[name]), np.float32, name)
    stored = sum(len(constant.raw_data) for constant in g.constants.values())
    if stored > MOST_BYTES:
        raise InputError(f"its constants take {stored:,} bytes, and an ONNX file holds 2 GB")
    ins, outs = (
        [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, ["batch", *v])
            for k, v in side.items()
        ]
        for side in (inputs, outputs)
    )
    graph = helper.make_graph([*g.nodes.values()], "kdcs", ins, outs, [*g.constants.values()])

    def listed(side: dict[str, Any]) -> str:
        return ", ".join(f"{k} ({', '.join(map(str, ['batch', *v]))})" for k, v in side.items())

    report = (
        f"input: {listed(inputs)}: {described(function)}\n"
        f"output: {listed(outputs)}: {function.writes}\n"
        f"constant memory: {stored:,} bytes, for {len(g.nodes):,} nodes of opset {OPSET}\n"
    )
    proto = helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="kdcs_lite",
        producer_version=__version__,
        doc_string=report,
    )
    return Onnx(proto, report)
