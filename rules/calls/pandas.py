"""Look-ups in a pandas frame or series that doesn't change. The classes are NumPy code, and are translated in turn.

A selection of rows is only their positions, so a look-up gathers from the whole columns, which are constants.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tfrewrite import Decline, translates
from tfrewrite.extend import note
from tfrewrite.extend.arrays import raises

#: A column's values, and for text which of them are missing. None for a column that no array can hold.
Column = tuple[Any, Any]


@translates("pandas.DataFrame", "pandas.Series", instances=True)
def pandas_as_tables(data: Any) -> functools.partial[Any]:
    """A frame's columns become constants, and `iloc`, `loc`, a column, a row's field and a mask look into them."""
    if data.index.nlevels > 1 or (data.ndim == 2 and (data.columns.nlevels > 1 or not data.columns.is_unique)):
        raise Decline("a frame with several levels of labels, or two columns of one name, has no translation")
    note("a pandas frame is read once, by `fix`; a later change to it has no effect")
    labels = None if np.array_equal(data.index, np.arange(len(data))) else _column(data.index)[0]
    rows = len(data), None, labels, data.index.is_unique
    if data.ndim == 1:
        return functools.partial(_made, _Series, rows, _column(data))
    columns = {name: _column(data[name]) for name in data.columns}
    common = data.iloc[:0].to_numpy().dtype
    return functools.partial(_made, _Frame, rows, columns, None if common.kind == "O" else common.name)


@translates("pandas.isna", "pandas.isnull", numpy=True)
def pandas_isna(value: Any) -> Any:
    """For a number, text, None, an array or a series."""
    return value.isna() if isinstance(value, _Series) else _is_missing(value)


@translates("pandas.notna", "pandas.notnull", numpy=True)
def pandas_notna(value: Any) -> Any:
    """The opposite of `isna`."""
    return value.notna() if isinstance(value, _Series) else np.logical_not(_is_missing(value))


def _is_missing(value: Any) -> Any:
    if value is None or isinstance(value, (str, bytes)):
        return value is None
    return np.isnan(value)


def _column(series: Any) -> Column:
    values, missing = np.asarray(series), np.asarray(series.isna())
    if values.dtype.kind in "biuf":
        return values, None
    present = values[~missing]
    if all(isinstance(value, str) for value in present):
        # Both sides of a branch are computed, so what fills a gap should parse as a number.
        return np.where(missing, "0", values).astype(str), missing if missing.any() else None
    are_arrays = all(isinstance(value, list | tuple | np.ndarray) for value in values)
    if are_arrays and len({np.shape(value) for value in values}) == 1:
        return np.stack(list(values)), None
    return None, None


def _made(kind: Any, rows: tuple[Any, ...], *others: Any) -> Any:
    return kind(_Rows(*rows), *others)


def _picked(names: list[Any], key: Any) -> Any:
    return [names[i] for i in key] if isinstance(key, list) else names[key]


def _plain(key: Any) -> Any:
    return key.values if isinstance(key, _Series) else np.asarray(key) if isinstance(key, list) else key


class _Rows:
    """Some rows of a table of `count`: their `positions`, or None for all; and their labels, or None for 0, 1, 2…"""

    def __init__(self, count: int, positions: Any, labels: Any, unique: bool) -> None:
        self.count, self.positions, self.labels, self.unique = count, positions, labels, unique

    def __len__(self) -> int:
        return self.count if self.positions is None else len(self.positions)

    def of(self, values: Any) -> Any:
        raises(values is None, Decline, "the column holds other things than numbers, text or arrays of one shape")
        return values if self.positions is None else values[self.positions]

    def position(self, i: Any) -> Any:
        return i if self.positions is None else self.positions[i]

    def label(self, i: Any) -> Any:
        return i if self.labels is None else self.labels[i]

    def every_label(self) -> Any:
        return np.arange(len(self)) if self.labels is None else self.labels

    def picked(self, key: Any) -> _Rows:
        """By a slice, a mask or positions."""
        chosen = np.arange(len(self))[key] if isinstance(key, slice) or key.dtype == bool else key
        return _Rows(self.count, self.position(chosen), self.label(chosen), self.unique)

    def found(self, key: Any) -> Any:
        """`loc`'s key as `iloc`'s."""
        if isinstance(key, slice):
            start = None if key.start is None else self.found(key.start)
            if self.labels is None:
                return slice(key.start, None if key.stop is None else key.stop + 1, key.step)
            return slice(start, None if key.stop is None else self.found(key.stop) + 1, key.step)
        if np.ndim(key) and key.dtype == bool:
            return key
        raises(not self.unique, Decline, "`loc` has no translation where a label is used twice")
        if self.labels is None:
            if np.any(key < 0):
                raise KeyError
            return key
        matches = np.expand_dims(key, -1) == self.labels
        if not np.all(np.any(matches, axis=-1)):
            raise KeyError
        return np.argmax(matches, axis=-1)


class _Each:
    def __init__(self, count: Any, item: Any) -> None:
        self.count, self.item = count, item

    def __len__(self) -> int:
        return self.count  # type: ignore[no-any-return]

    def item_in_loop(self, i: Any) -> Any:
        return self.item(i)


class _Indexer:
    def __init__(self, owner: Any, by_label: bool) -> None:
        self.owner, self.by_label = owner, by_label

    def __getitem__(self, key: Any) -> Any:
        owner, rows = self.owner, key
        if isinstance(key, tuple):
            rows = key[0]
            names = key[1] if self.by_label else _picked(owner.columns, key[1])
            is_one_row = not isinstance(rows, slice) and np.ndim(_plain(rows)) == 0
            owner = owner._named(names, owner._row_dtype if is_one_row else None)
        return owner._at_positions(owner._rows.found(_plain(rows)) if self.by_label else _plain(rows))


class _Table:
    """Its own names are private, because a column is an attribute too."""

    _rows: _Rows

    @property
    def iloc(self) -> _Indexer:
        return _Indexer(self, False)

    @property
    def loc(self) -> _Indexer:
        return _Indexer(self, True)

    iat, at = iloc, loc

    @property
    def index(self) -> _Series:
        return _Index(_Rows(len(self._rows), None, None, True), (self._rows.every_label(), None))

    @property
    def empty(self) -> Any:
        return len(self._rows) == 0

    def __len__(self) -> int:
        return len(self._rows)

    def __array__(self) -> Any:
        return self.values  # type: ignore[attr-defined]

    def _at_positions(self, key: Any) -> Any:
        is_one = not isinstance(key, slice) and np.ndim(key) == 0
        return self._one(key) if is_one else self._with_rows(self._rows.picked(key))  # type: ignore[attr-defined]

    def reset_index(self, *, drop: bool) -> Any:
        raises(not drop, Decline, "`reset_index` is translated only with `drop=True`")
        return self._with_rows(_Rows(self._rows.count, self._rows.positions, None, True))  # type: ignore[attr-defined]

    def copy(self) -> Any:
        return self

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)  # type: ignore[attr-defined]


def _computed(rows: _Rows, values: Any) -> _Series:
    return _Series(_Rows(len(values), None, rows.labels, rows.unique), (values, None))


class _Series(_Table):
    def __init__(self, rows: _Rows, column: Column) -> None:
        self._rows, self._data, self._missing = rows, column[0], column[1]

    @property
    def values(self) -> Any:
        if self._missing is not None and np.any(self._rows.of(self._missing)):
            raise NotImplementedError  # No tensor holds both text and NaN.
        return self._rows.of(self._data)

    @property
    def shape(self) -> tuple[int]:
        return (len(self._rows),)

    def _with_rows(self, rows: _Rows) -> _Series:
        return type(self)(rows, (self._data, self._missing))

    def _one(self, i: Any) -> Any:
        return _cell((self._data, self._missing), self._rows.position(i))

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key] if isinstance(key, slice) else self.loc[key]

    def __iter__(self) -> Any:
        return _Each(len(self._rows), self._one)

    def tolist(self) -> list[Any]:
        return self.values.tolist()  # type: ignore[no-any-return]

    to_list = tolist

    def item(self) -> Any:
        if len(self._rows) != 1:
            raise ValueError
        return self._one(0)

    def astype(self, dtype: Any) -> _Series:
        return _computed(self._rows, self.values.astype(dtype))

    def isna(self) -> _Series:
        if self._missing is not None:
            return _computed(self._rows, self._rows.of(self._missing))
        values = self._rows.of(self._data)
        return _computed(self._rows, values != values)

    def notna(self) -> _Series:
        return ~self.isna()

    isnull, notnull = isna, notna

    def __eq__(self, other: Any) -> _Series:  # type: ignore[override]
        same = self._rows.of(self._data) == _plain(other)
        return _computed(self._rows, same if self._missing is None else same & ~self._rows.of(self._missing))

    def __ne__(self, other: Any) -> _Series:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> _Series:
        return _computed(self._rows, ~self.values)

    def __and__(self, other: Any) -> _Series:
        return _computed(self._rows, self.values & _plain(other))

    def __or__(self, other: Any) -> _Series:
        return _computed(self._rows, self.values | _plain(other))


class _Index(_Series):
    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key]


def _cell(column: Column, position: Any) -> Any:
    raises(column[0] is None, Decline, "the column holds other things than numbers, text or arrays of one shape")
    if column[1] is not None and column[1][position]:
        return np.nan
    value = column[0][position]
    return str(value) if isinstance(value, bytes) else value


class _Frame(_Table):
    def __init__(self, rows: _Rows, data: dict[Any, Column], row_dtype: str | None) -> None:
        """`row_dtype` is the one that pandas gives all the fields of a row. None where each keeps its own."""
        self._rows, self._data, self._row_dtype = rows, data, row_dtype

    @property
    def columns(self) -> list[Any]:
        return list(self._data)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), len(self._data)

    @property
    def values(self) -> Any:
        return np.stack([self[name].values for name in self._data], axis=1)

    def _with_rows(self, rows: _Rows) -> _Frame:
        return _Frame(rows, self._data, self._row_dtype)

    def _one(self, i: Any) -> _Row:
        return _Row(self._data, self._rows.position(i), self._rows.label(i), self._row_dtype)

    def _named(self, names: Any, row_dtype: str | None = None) -> Any:
        if isinstance(names, slice):
            first = None if names.start is None else self.columns.index(names.start)
            names = self.columns[first : None if names.stop is None else self.columns.index(names.stop) + 1]
        if not isinstance(names, list):
            return _Series(self._rows, self._data[names])
        data = {name: self._data[name] for name in names}
        kinds = [column[0].dtype for column in data.values() if column[0] is not None and column[0].ndim == 1]
        are_numbers = len(kinds) == len(data) and all([kind.kind in "iuf" for kind in kinds])
        return _Frame(self._rows, data, row_dtype or (np.result_type(*kinds).name if are_numbers else None))

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key] if isinstance(key, (slice, _Series, np.ndarray)) else self._named(key)

    def __getattr__(self, name: str) -> _Series:
        raises(name not in self._data, Decline, f"`.{name}` of a data frame has no translation")
        return _Series(self._rows, self._data[name])

    def iterrows(self) -> Any:
        return _Each(len(self._rows), lambda i: (self._rows.label(i), self._one(i)))

    def itertuples(self) -> Any:
        return _Each(len(self._rows), lambda i: _Tuple(self._data, self._rows.position(i), self._rows.label(i)))


class _Row:
    def __init__(self, data: dict[Any, Column], position: Any, label: Any, dtype: Any) -> None:
        self._data, self._position, self._label, self._dtype = data, position, label, dtype

    @property
    def name(self) -> Any:
        return self._label

    @property
    def values(self) -> Any:
        return np.array([self[name] for name in self._data])

    @property
    def iloc(self) -> list[Any]:
        return [self[name] for name in self._data]

    def to_numpy(self, dtype: Any = None) -> Any:
        return np.asarray(self.values, dtype)

    def __array__(self) -> Any:
        return self.values

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (list, slice)):
            names = key if isinstance(key, list) else list(self._data)[key]
            return _Row({name: self._data[name] for name in names}, self._position, self._label, self._dtype)
        raises(key not in self._data, Decline, f"a row has no field {key!r} that can be translated")
        value = _cell(self._data[key], self._position)
        return value if self._dtype is None else value.astype(self._dtype)

    def __getattr__(self, name: str) -> Any:
        return self[name]


class _Tuple:
    def __init__(self, data: dict[Any, Column], position: Any, label: Any) -> None:
        self._row, self.Index = _Row(data, position, label, None), label

    def __getattr__(self, name: str) -> Any:
        return self._row[name]
