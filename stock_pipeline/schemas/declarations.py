"""The types that declare a table once, for Polars, the Dagster UI and the documentation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from stock_pipeline.schemas.fields import Field, FieldType
from stock_pipeline.schemas.frames import conform_frame

TEXT = pl.String()
INTEGER = pl.Int64()
FLAG = pl.Boolean()
MONEY = pl.Decimal(12, 2)
DAY = pl.Date()
TIME = pl.Datetime("us", "UTC")

_DTYPES: dict[FieldType, pl.DataType] = {
    FieldType.INTEGER: INTEGER,
    FieldType.YEAR: INTEGER,
    FieldType.DISTANCE: INTEGER,
    FieldType.MONEY: MONEY,
    FieldType.FLAG: FLAG,
}


def get_field_dtype(field: Field) -> pl.DataType:
    return _DTYPES.get(field.type, TEXT)


class Column(NamedTuple):
    name: str
    dtype: pl.DataType
    description: str


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[Column, ...]

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.Schema((column.name, column.dtype) for column in self.columns)

    @cached_property
    def _empty_frame(self) -> pl.DataFrame:
        return self.schema.to_frame()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def create_empty_frame(self) -> pl.DataFrame:
        return self._empty_frame.clone()

    def conform_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Select this table's columns from `frame`, with the declared order and types."""
        return conform_frame(frame, self.schema)

    def select_columns(self, *names: str) -> tuple[Column, ...]:
        """Return the columns called `names`, for reuse in the declaration of another table."""
        return tuple(self.columns[self.names.index(name)] for name in names)
