"""Applying a prepared statement to the rows of any number of lookups."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from stock_pipeline.autograb.models import Lookup

_MAX_CODES_PER_STATEMENT = 10_000  # bounds the rows in memory
_SUBQUERY_BY_DIALECT = {
    "sqlite": "(SELECT value FROM json_each({}))",
    "postgresql": "(SELECT json_array_elements_text(CAST({} AS json)))",
}


class _JsonElements(FunctionElement[str]):
    """The elements of a JSON array. One such parameter is faster than a parameter per value."""

    inherit_cache = True


@compiles(_JsonElements)
def _compile_json_elements(element: _JsonElements, compiler: SQLCompiler, **options: Any) -> str:
    array = compiler.process(element.clauses, **options)
    return _SUBQUERY_BY_DIALECT[compiler.dialect.name].format(array)


def match_lookups(table: sa.Table) -> sa.ColumnElement[bool]:
    """Return the condition on `table` whose parameters the functions below bind."""
    has_code = table.c.code.bool_op("IN")(_JsonElements(sa.bindparam("lookup_codes")))
    return (table.c.kind == sa.bindparam("lookup_kind")) & has_code


def execute_for_lookups(
    connection: sa.Connection, statement: sa.Executable, lookups: Iterable[Lookup], **values: object
) -> int:
    """Execute an UPDATE or DELETE that has `match_lookups`, and return the affected row count."""
    return sum(
        connection.execute(statement, batch | values).rowcount for batch in _bind_lookups(lookups)
    )


def select_for_lookups(
    connection: sa.Connection, query: sa.Executable, lookups: Iterable[Lookup], **values: object
) -> Iterator[Sequence[Any]]:
    """Yield the rows of a SELECT that has `match_lookups`."""
    for batch in _bind_lookups(lookups):
        yield from connection.execute(query, batch | values).all()


def _bind_lookups(lookups: Iterable[Lookup]) -> Iterator[dict[str, object]]:
    codes_by_kind = defaultdict[str, list[str]](list)
    for kind, code in lookups:
        codes_by_kind[kind].append(code)
    for kind, codes in codes_by_kind.items():
        for batch in batched(codes, _MAX_CODES_PER_STATEMENT, strict=False):
            yield {"lookup_kind": kind, "lookup_codes": json.dumps(batch)}
