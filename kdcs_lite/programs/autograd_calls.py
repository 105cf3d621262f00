"""Three calls inside autograd that NumPy never hands to a `Traced` array.

`anp.array`, `anp.stack`, and the gradients of `anp.dot` and `anp.einsum` go through them. Importing
this module gives autograd versions that know such arrays, and treat all others as before.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from autograd.numpy import numpy_vjps, numpy_wrapper

from ..recording import Traced, as_array, leaves, mapped

_parse_einsum_input = numpy_wrapper._parse_einsum_input


def _array(values: Any, dtype: Any = None, **options: Any) -> Any:
    if options.keys() - {"ndmin"} or Traced not in map(type, leaves(values)):
        return np.array(values, dtype, **options)
    x = as_array(values)
    x = x.astype(x.dtype if dtype is None else dtype)
    missing = options.get("ndmin", 0) - x.ndim
    return x[(None,) * missing] if missing > 0 else x


def _asarray(values: Any, dtype: Any) -> Any:
    return values.astype(dtype, copy=False) if type(values) is Traced else np.asarray(values, dtype)


numpy_wrapper._np = SimpleNamespace(**vars(np) | {"array": _array})
numpy_vjps.onp = SimpleNamespace(**vars(np) | {"asarray": _asarray})
numpy_wrapper._parse_einsum_input = lambda args: _parse_einsum_input(
    mapped(lambda x: x.value if type(x) is Traced else x, args)
)
