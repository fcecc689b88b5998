"""A sparse matrix in coordinate format.

`scipy.sparse` takes longer to import than ten refinements, and longer to construct a matrix of
this size than to multiply by it.
"""

from typing import NamedTuple

import numpy as np

from ._jit import compile_kernel


@compile_kernel
def _accumulate_products(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    for entry in range(len(values)):
        row, column, value = np.uintp(rows[entry]), np.uintp(columns[entry]), values[entry]
        for channel in range(dense.shape[1]):
            out[row, channel] += value * dense[column, channel]


class SparseMatrix(NamedTuple):
    """The matrix whose entry (`rows[e]`, `columns[e]`) is the sum of those `values[e]`."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    row_count: int

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        """Multiply by a dense matrix in float32, and sum the products in float64."""
        out = np.zeros((self.row_count, dense.shape[1]))
        _accumulate_products(
            np.ascontiguousarray(self.rows, np.intp),
            np.ascontiguousarray(self.columns, np.intp),
            np.ascontiguousarray(self.values, np.float32),
            np.ascontiguousarray(dense, np.float32),
            out,
        )
        return out

    def normalize_rows(self, total: float = 1.0) -> SparseMatrix:
        """Scale each non-empty row to the sum `total`."""
        sums = np.bincount(self.rows, self.values)
        return self._replace(values=(self.values / sums[self.rows] * total).astype(np.float32))

    def select_submatrix(
        self, row_mask: np.ndarray, column_mask: np.ndarray | None = None
    ) -> SparseMatrix:
        """Return the submatrix of the rows, and optionally the columns, of Boolean masks."""
        is_kept, columns = row_mask[self.rows], self.columns
        if column_mask is not None:
            is_kept &= column_mask[columns]
        entries = np.flatnonzero(is_kept)
        rows, columns = (np.cumsum(row_mask) - 1)[self.rows[entries]], columns[entries]
        if column_mask is not None:
            columns = (np.cumsum(column_mask) - 1)[columns]
        return SparseMatrix(rows, columns, self.values[entries], int(row_mask.sum()))
