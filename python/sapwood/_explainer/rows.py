"""Turns each kind of table that users pass into one of three plain forms."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

from sapwood import _models
from sapwood._explainer import device_arrays
from sapwood._models.forest import Forest

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True)
class Rows:
    layout: Literal["dense", "columns", "sparse"]
    values: Any  # A matrix, a list of vectors, or a CSR matrix.
    count: int
    missing: float
    names: list[Any] | None = None

    @property
    def place(self) -> device_arrays.Place | None:
        return device_arrays.place_of(self.values)

    def between(self, begin: int, end: int) -> Any:
        """Some of the rows, as one matrix."""
        if self.layout == "columns":
            return np.stack([column[begin:end] for column in self.values], 1, dtype=np.float32)
        return self.values[begin:end]

    def host_copy(self) -> "Rows":
        if self.layout == "sparse":
            return Rows("sparse", self.values.copy(), self.count, self.missing)
        values = device_arrays.to_host(self.between(0, self.count)).astype(np.float32)
        return Rows("dense", values, self.count, self.missing, self.names)


def _numbers(array: NDArray[Any], name: str) -> NDArray[Any]:
    """The array itself if the engine can read it in place."""
    if array.dtype.kind not in "biuf":
        try:
            return array.astype(np.float32, casting="unsafe" if array.dtype == object else "safe")
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} holds {array.dtype} values. Pass numbers, or a DataFrame whose other"
                " columns have the `category` dtype."
            ) from error
    whole_steps = all(stride % array.itemsize == 0 for stride in array.strides)
    readable = array.dtype.isnative and array.flags.aligned and whole_steps
    return array if readable else array.astype(np.float32)


def _codes(column: Any, known: list[Any], forest: Forest) -> NDArray[np.float32]:
    """A categorical column in the codes that the model was trained on, if it saved them."""
    own = column.cat.categories
    importer = _models.importer(forest.library)
    recoded = importer.category_codes(list(own), known) if known else range(len(own))
    table = np.array([*recoded, np.nan], np.float32)  # The last is for pandas' code of -1.
    table[:-1][np.arange(len(own)) == forest.missing] = np.nan
    codes: NDArray[np.float32] = table[column.cat.codes.to_numpy()]
    if (unknown := codes < 0).any():
        raise ValueError(
            f"Column {column.name!r} has the category {column.iloc[unknown.argmax()]!r}, which the"
            " model was not trained on. Make it missing, or drop those rows."
        )
    return codes


def _column(column: Any, feature: int, forest: Forest) -> NDArray[Any]:
    known = forest.categories[feature] if forest.categories else []
    categorical = column.dtype.name == "category"
    numeric_in_model = bool(forest.numeric) and forest.numeric[feature]
    if numeric_in_model if categorical else known:
        raise TypeError(
            f"Column {column.name!r} is {column.dtype}, but it was"
            f" {'numeric' if categorical else 'categorical'} in training. Give it that dtype."
        )
    if categorical:
        return _codes(column, known, forest)
    if isinstance(column.dtype, np.dtype) or column.dtype.kind not in "biuf":
        values = _numbers(column.to_numpy(), f"Column {column.name!r}")
    else:
        values = column.to_numpy(np.float32, na_value=np.nan)
    if np.isnan(forest.missing):
        return values
    values = values.astype(np.float32)
    return np.where(values == np.float32(forest.missing), np.nan, values)


def _check_names(names: list[str], forest: Forest, name: str) -> None:
    for place, (found, wanted) in enumerate(zip(names, forest.feature_names, strict=False)):
        if found != wanted:
            raise ValueError(
                f"Column {place} of {name} is {found!r}, but the model was trained with {wanted!r}"
                " there. Pass the columns that it was trained on, in that order."
            )


def _check_shape(shape: tuple[int, ...], forest: Forest, name: str) -> None:
    if len(shape) != 2 or shape[1] != forest.features:
        raise ValueError(
            f"{name} has the shape {tuple(shape)}, but the model needs (rows, {forest.features})."
        )


def _from_frame(frame: Any, forest: Forest, name: str) -> Rows:
    _check_shape(frame.shape, forest, name)
    labels = list(frame.columns)
    parts = [label if isinstance(label, tuple) else (label,) for label in labels]
    _check_names([" ".join(map(str, part)) for part in parts], forest, name)
    columns = [_column(column, f, forest) for f, (_, column) in enumerate(frame.items())]
    return Rows("columns", columns, len(frame), np.nan, labels)


def _from_sparse(matrix: Any, missing: float, forest: Forest, name: str) -> Rows:
    _check_shape(matrix.shape, forest, name)
    matrix = matrix.tocsr()
    matrix = sparse.csr_matrix(
        (_numbers(matrix.data, name), matrix.indices, matrix.indptr), shape=matrix.shape
    )
    matrix.check_format()
    return Rows("sparse", matrix, matrix.shape[0], missing)


def as_given(table: Any) -> Any:
    """Other libraries' frames become pandas ones, which keeps their names and categories."""
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def is_frame(table: Any) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def read(table: Any, forest: Forest, name: str = "`X`") -> Rows:
    table = device_arrays.plain(as_given(table))
    if is_frame(table):
        return _from_frame(table, forest, name)
    if unwrapped := _models.importer(forest.library).unwrap(table, forest, name):
        matrix, names = unwrapped
        _check_names(names, forest, name)
        return _from_sparse(matrix, np.nan, forest, name)
    if sparse.issparse(table):
        return _from_sparse(table, forest.missing, forest, name)
    if device_arrays.place_of(table) is None:
        if np.ma.isMaskedArray(table):
            table = np.ma.filled(table.astype(np.float32), np.nan)
        table = _numbers(np.asarray(table), name)
    _check_shape(table.shape, forest, name)
    return Rows("dense", table, table.shape[0], forest.missing)
