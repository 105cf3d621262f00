"""Matrix-free linear operators, pattern orders, mismatch and noise."""

from .base import Operator, adjoint_error
from .bases import BASES, Basis
from .blocks import Blocks
from .blur import Blur, Borders
from .composite import Diagonal, Product, Selection, ShrinkMean
from .cosine import Cosine
from .family import Family
from .fourier import Fourier
from .hadamard import Hadamard, fwht
from .matrices import Dense, as_operator, gaussian_matrix, keep_rows
from .mismatch import Noise, gaussian_noise, with_fixed_error
from .orders import ORDERS, hadamard_rows
from .s_matrix import SMatrix, s_sequence
from .scrambled import Scrambled
from .warp import Warp

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Hadamard, Fourier, Cosine, SMatrix, Scrambled)
}

__all__ = [
    "BASES",
    "FAMILIES",
    "ORDERS",
    "Basis",
    "Blocks",
    "Blur",
    "Borders",
    "Cosine",
    "Dense",
    "Diagonal",
    "Family",
    "Fourier",
    "Hadamard",
    "Noise",
    "Operator",
    "Product",
    "SMatrix",
    "Scrambled",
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
    "s_sequence",
    "with_fixed_error",
]
