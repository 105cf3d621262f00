"""Matrix-free linear operators, pattern orders, mismatch and noise."""

from .base import Operator, adjoint_error
from .blocks import Blocks
from .blur import Blur, Borders
from .composite import Diagonal, Product, Selection, ShrinkMean
from .hadamard import Hadamard, fwht
from .matrices import Dense, as_operator, gaussian_matrix, keep_rows
from .mismatch import Noise, gaussian_noise, with_fixed_error
from .orders import ORDERS, hadamard_rows
from .warp import Warp

__all__ = [
    "ORDERS",
    "Blocks",
    "Blur",
    "Borders",
    "Dense",
    "Diagonal",
    "Hadamard",
    "Noise",
    "Operator",
    "Product",
    "Selection",
    "ShrinkMean",
    "Warp",
    "adjoint_error",
    "as_operator",
    "fwht",
    "gaussian_matrix",
    "gaussian_noise",
    "hadamard_rows",
    "keep_rows",
    "with_fixed_error",
]
