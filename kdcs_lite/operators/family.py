"""What every family of patterns shares: numbered rows of one matrix that is never formed."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..images import Size, as_size
from .base import Gram, Operator


class Family(Operator):
    """Some rows of a family's matrix, in the sequence in which a camera shows them.

    A subclass writes `_forward`, `_adjoint`, `of_rows` and `ordered_rows`, and `energies` or
    `gram`. Where the family has a pattern that is all on, it is row 0.

    Attributes
    ----------
    name : str
        What `Camera.from_family` and the command line call it.
    orders : tuple of str
        Its named sequences, the recommended one first.
    unit : str
        What the entries of its listing are.
    signed : bool
        Entries lie in [−1, 1], and exposures (1 ± pattern)/2 measure them. Otherwise they are 0/1.
    grey : bool
        Entries also lie between those ends.
    has_sides : bool
        The matrix depends on the image's height and width, and not only on their product.
    """

    name: ClassVar[str]
    orders: ClassVar[tuple[str, ...]]
    unit: ClassVar[str] = "patterns"
    signed: ClassVar[bool] = True
    grey: ClassVar[bool] = False
    has_sides: ClassVar[bool] = False
    thread_safe = True

    def _set_rows(self, rows: ArrayLike, n: int, limit: int | None = None) -> None:
        numbers, limit = np.atleast_1d(checks.finite_real(rows, "rows").squeeze()), limit or n
        if numbers.ndim != 1 or not numbers.size or (numbers % 1).any():
            raise InputError(f"rows must be one list of whole numbers, not shape {numbers.shape}")
        if numbers.min() < 0 or numbers.max() >= limit:
            raise InputError(
                f"rows run from {numbers.min():.0f} to {numbers.max():.0f}, but {n} pixels have "
                f"rows 0 to {limit - 1}: check the size, and that rows are counted from 0"
            )
        self._rows = numbers.astype(np.intp)
        self.shape = (len(numbers), int(n))

    @property
    def rows(self) -> np.ndarray:
        """The row numbers (m,)."""
        return self._rows.copy()  # The kernels trust the checked original.

    @classmethod
    @abstractmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        """The patterns that a `listing` names, for images of a `size`."""

    @classmethod
    @abstractmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        """The listing of a whole set, in one of the `orders`."""

    def listing(self) -> np.ndarray:
        """What a rows file holds of these patterns: by default, their row numbers."""
        return self.rows

    @classmethod
    def first(
        cls, size: int | Size, rows: Any = None, count: int | None = None, **own: Any
    ) -> Self:
        """The first patterns of an order or of a listing.

        Parameters
        ----------
        size : int or (height, width)
        rows : str or array_like, optional
            One of the `orders`, by default the first, or a listing.
        count : int, optional
            How many of its entries to take. By default, all.
        **own
            The family's own arguments.

        Returns
        -------
        Family
        """
        size, rows = as_size(size), cls.orders[0] if rows is None else rows
        if isinstance(rows, str):
            checks.one_of(rows, cls.orders, f"order of {cls.name} patterns")
            rows = cls.ordered_rows(rows, size)
            whole = f"a {size[0]}x{size[1]} image has 1 to {len(rows)} {cls.unit}"
        else:
            rows = cls.of_rows(size, rows, **own).listing()
            whole = f"there are {len(rows)} rows"
        if count is not None and not 1 <= count <= len(rows):
            raise InputError(f"{whole}, so a count of {count} is impossible")
        return cls.of_rows(size, rows[:count], **own)

    def with_rows(self, rows: ArrayLike) -> Self:
        """Other rows of the same matrix."""
        other = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(other, name)
        other._rows = np.array(rows, np.intp)
        other.shape = (len(other._rows), self.shape[1])
        return other

    def keep(self, kept: np.ndarray) -> Self:
        return self.with_rows(self._rows[kept])

    def energies(self) -> np.ndarray:
        """‖a_i‖² (m,) for each row a_i. By default its entries are ±1."""
        return np.full(self.shape[0], float(self.shape[1]))

    def gram(self) -> Gram | None:
        """By default, different rows are orthogonal."""
        return Gram(None, self.energies() * np.bincount(self._rows)[self._rows])

    @cached_property
    def norm(self) -> float:
        """The spectral norm ‖A‖₂."""
        gram = self.gram()
        return super().norm if gram is None else float(np.sqrt(gram.eigenvalues.max()))

    def covers_every_pixel(self) -> bool:
        return self.signed

    def is_broad(self) -> bool:
        return True

    def all_on(self) -> np.ndarray:
        """Booleans (m,): the patterns that are 1 everywhere."""
        return (self._rows == 0) & self.signed

    def sign_changes(self, size: Size) -> tuple[np.ndarray, np.ndarray] | None:
        """How often each pattern changes sign down and across it; None if all are equally fine."""
        return None

    def from_table(self, table: np.ndarray, size: Size) -> dict[str, np.ndarray]:
        """Readings (..., m) from tables (..., height, width) of the whole transform.

        There is one result for each usual order of such a table. NaN stays NaN.
        """
        raise InputError(f"{self.name} patterns have no table of coefficients")

    def orthonormal_scale(self) -> np.ndarray:
        """Each reading (m,) over its coefficient in the orthonormal transform."""
        return np.sqrt(self.energies())


def scatter(y: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    """The adjoint of x[:, places]: rows (count, n), in which repeated places add up."""
    x = np.zeros((len(y), n), y.dtype)
    if np.bincount(places).max() == 1:
        x[:, places] = y
    else:
        np.add.at(x.T, places, y.T)
    return x
