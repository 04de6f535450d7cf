"""The choice of a listing's advertised price among its price columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from stock_pipeline.feeds.column_parsing import ParsedColumn, get_cell
from stock_pipeline.feeds.header_words import split_header
from stock_pipeline.feeds.headers import normalize_header
from stock_pipeline.feeds.value_parsers import find_header_currency
from stock_pipeline.schemas.declarations import MONEY, TEXT
from stock_pipeline.schemas.enums import PriceType
from stock_pipeline.settings.feeds import ProviderSettings

TYPED_PRICE_COLUMNS = {
    PriceType.DRIVE_AWAY: "drive_away_price",
    PriceType.EXCL_GOVT_CHARGES: "excl_govt_charges_price",
}
_PRICE_TYPE_BY_KEYWORD = {"driveaway": PriceType.DRIVE_AWAY, "egc": PriceType.EXCL_GOVT_CHARGES}
# A `price_type` cell that says that the amount beside it is not the advertised price.
_OTHER_AMOUNT_PATTERN = r"(?i)^(?:dealer ?)?cost|wholesale|^trade|rrp|week|fortnight|month"

type ColumnsByField = Mapping[str, Sequence[ParsedColumn]]


class _Price(NamedTuple):
    amount: pl.Expr
    type: pl.Expr
    currency: pl.Expr


def add_price_columns(
    rows: pl.LazyFrame, columns: ColumnsByField, settings: ProviderSettings, is_ambiguous: pl.Expr
) -> pl.LazyFrame:
    """Set `price`, `price_type`, `currency` and the typed prices of `rows`.

    `rows` has a column for each of `columns`, and one for each field with its first value.
    `is_ambiguous` matches the rows in which equally ranked `price` columns disagree.
    """
    present_names = {name for name in columns if columns[name]}

    def get_field(name: str, dtype: pl.DataType) -> pl.Expr:
        return pl.col(name) if name in present_names else pl.lit(None, dtype)

    drive_away, excl_charges = (get_field(name, MONEY) for name in TYPED_PRICE_COLUMNS.values())
    stated_type = get_field("price_type", TEXT)
    if "is_drive_away" in present_names:
        flag = pl.col("is_drive_away")
        flag_type = pl.when(flag).then(PriceType.DRIVE_AWAY.lit).when(~flag)
        stated_type = pl.coalesce(stated_type, flag_type.then(PriceType.EXCL_GOVT_CHARGES.lit))

    def list_prices(name: str, is_usable: pl.Expr | None = None) -> list[_Price]:
        return [_build_price(column, columns, is_usable) for column in columns.get(name, ())]

    is_other_amount = pl.any_horizontal(
        False,
        *(
            get_cell(c.index).str.contains(_OTHER_AMOUNT_PATTERN)
            for c in columns.get("price_type", ())
        ),
    ).fill_null(False)
    prefers_excl = stated_type.eq_missing(PriceType.EXCL_GOVT_CHARGES) & excl_charges.is_not_null()
    regular = _select_first(
        [
            *list_prices("price", ~is_other_amount if "price_type" in present_names else None),
            *list_prices("list_price"),
            *list_prices("drive_away_price", ~prefers_excl),
            *list_prices("excl_govt_charges_price"),
        ]
    )
    rows = rows.with_columns(
        price=regular.amount,
        own_type=regular.type,
        own_currency=regular.currency,
        stated_type=stated_type,
    )
    price, stated_type = pl.col("price"), pl.col("stated_type")
    has_typed_prices = not present_names.isdisjoint(TYPED_PRICE_COLUMNS.values())
    if has_typed_prices:
        # A flag does not describe `price` if the column for that basis has another amount.
        stated_amount = pl.when(stated_type == PriceType.DRIVE_AWAY).then(drive_away)
        is_contradicted = stated_amount.otherwise(excl_charges) != price
        rows = rows.with_columns(pl.when(~is_contradicted.fill_null(False)).then(stated_type))

    allows_special = "price" not in settings.columns or "special_price" in settings.columns
    if allows_special and (specials := list_prices("special_price")):
        lowest = pl.min_horizontal(special.amount for special in specials)
        when_special = pl.when(price.is_null() | (lowest < price))
        special = _select_first(specials, lowest)
        rows = rows.with_columns(
            price=when_special.then(lowest).otherwise(price),
            own_type=when_special.then(special.type).otherwise("own_type"),
            own_currency=when_special.then(special.currency).otherwise("own_currency"),
        )

    types = [pl.col("own_type"), stated_type]
    if has_typed_prices:
        is_distinct = drive_away.ne_missing(excl_charges)
        types.append(
            pl.when(is_distinct & (price == drive_away)).then(PriceType.DRIVE_AWAY.lit)
            .when(is_distinct & (price == excl_charges)).then(PriceType.EXCL_GOVT_CHARGES.lit)
        )  # fmt: skip
    when_priced = pl.when(price.is_not_null() & ~is_ambiguous)
    return rows.with_columns(
        price=when_priced.then(price),
        price_type=when_priced.then(pl.coalesce(types)),
        currency=pl.coalesce(
            get_field("currency", TEXT), "own_currency", pl.lit(settings.currency)
        ),
        drive_away_price=drive_away,
        excl_govt_charges_price=excl_charges,
    ).with_columns(fill_typed_prices())


def fill_typed_prices() -> list[pl.Expr]:
    """Return each typed price, which is `price` if it has no value and `price_type` names it."""
    return [
        pl.coalesce(name, pl.when(pl.col("price_type") == price_type).then("price"))
        for price_type, name in TYPED_PRICE_COLUMNS.items()
    ]


def _build_price(
    column: ParsedColumn, columns: ColumnsByField, is_usable: pl.Expr | None
) -> _Price:
    """Return the amount of `column`, with the basis and currency of its value or its header."""

    def resolve_result(name: str, header_value: str | None) -> pl.Expr:
        default, result = pl.lit(header_value, TEXT), column.look_up_result(name)
        return default if result is None else pl.coalesce(result, default)

    amount = pl.col(column.name)
    return _Price(
        amount if is_usable is None else pl.when(is_usable).then(amount),
        resolve_result("price_type", _get_header_type(column, columns)),
        resolve_result(
            "currency", find_header_currency(column.header, split_header(column.header))
        ),
    )


def _get_header_type(column: ParsedColumn, columns: ColumnsByField) -> str | None:
    for price_type, name in TYPED_PRICE_COLUMNS.items():
        if any(other.index == column.index for other in columns.get(name, ())):
            return price_type.value
    for keyword, price_type in _PRICE_TYPE_BY_KEYWORD.items():
        if keyword in normalize_header(column.header):
            return price_type.value
    return None


def _select_first(prices: Iterable[_Price], amount: pl.Expr | None = None) -> _Price:
    """Return the first of `prices` that has an amount in each row, or that has `amount`."""
    selected = _Price(pl.lit(None, MONEY), pl.lit(None, TEXT), pl.lit(None, TEXT))
    # Each iteration wraps the previous expressions, so the highest precedence comes last.
    for price in reversed(list(prices)):
        when_selected = pl.when(
            price.amount.is_not_null() if amount is None else price.amount == amount
        )
        selected = _Price(
            *(
                when_selected.then(new).otherwise(old)
                for new, old in zip(price, selected, strict=True)
            )
        )
    return selected
