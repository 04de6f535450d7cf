"""A table's layout: which of its columns supply fields, stay in `extra` or are confidential."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from stock_pipeline.feeds.formats.raw_table import RawTable
from stock_pipeline.feeds.headers import ColumnMapping, HeaderMapper, normalize_header
from stock_pipeline.feeds.private_columns import PrivateColumns
from stock_pipeline.schemas.additional_columns import CUSTOM_PREFIX
from stock_pipeline.schemas.fields import CONDITIONS_BY_FLAG, FIELDS, FIELDS_BY_NAME, Field
from stock_pipeline.schemas.intermediate_tables import STOCK_LISTINGS
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline.settings.models import Settings

_PRICE_INPUTS = (
    "price",
    "list_price",
    "drive_away_price",
    "excl_govt_charges_price",
    "special_price",
)
# Every other field is an optional attribute, whose source columns also stay in `extra`.
_CORE_FIELDS = frozenset(
    {
        *("dealer_id", "stock_no", "vin", "agvi", "supplied_key", "nvic_code"),
        *("price", "currency", "is_drive_away", "odometer_km", "odometer_unit", "is_miles"),
        *("make", "model", "year", "description", "sold"),
    }
)


@dataclass(frozen=True, eq=False)
class Layout:
    """Tables with the same layout share one instance, and are converted together."""

    header: tuple[str, ...]
    is_worksheet: bool
    is_sparse: bool  # a record can omit a column, as in JSON and XML
    mapping: ColumnMapping
    # The columns of `mapping` that are read, by precedence. Fields are in order of declaration.
    indexes_by_field: Mapping[Field, tuple[int, ...]]
    private_indexes: frozenset[int]

    @cached_property
    def column_names(self) -> list[str]:
        """Return the columns of `stock_listings` that have a source."""
        fields = self.indexes_by_field
        names = [
            get_column_name(f) for f in fields if f.is_published or f.name in STOCK_LISTINGS.names
        ]
        names += ["condition" for f in fields if f.name in CONDITIONS_BY_FLAG]
        return list(dict.fromkeys(names + ["price" for f in fields if f.name in _PRICE_INPUTS]))

    @cached_property
    def extra_indexes(self) -> list[int]:
        """Return the columns of `extra`: all public ones but each core field's first."""
        first_indexes, attribute_indexes = set[int](), set[int]()
        for field, indexes in self.indexes_by_field.items():
            if field.name not in _CORE_FIELDS:
                attribute_indexes.update(indexes)
            elif field.name not in self.mapping.conflicts:
                first_indexes.add(indexes[0])
        omitted_indexes = self.private_indexes | (first_indexes - attribute_indexes)
        return [index for index in range(len(self.header)) if index not in omitted_indexes]

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """Return the warnings of `mapping`, and one per field with only confidential columns."""
        read_names = {field.name for field in self.indexes_by_field}
        return self.mapping.warnings + tuple(
            f"{name} was not read, because the column {self.header[indexes[0]]!r} is confidential"
            for name, indexes in self.mapping.indexes_by_field.items()
            if indexes
            and name not in read_names
            and indexes[0] not in self.mapping.inferred_indexes
        )

    @cached_property
    def unmapped_headers(self) -> tuple[str, ...]:
        indexes = self.private_indexes.union(*self.indexes_by_field.values())
        return tuple(name for index, name in enumerate(self.header) if index not in indexes)

    @cached_property
    def required_indexes(self) -> list[int]:
        """Return the mapped columns whose absence from the feed's next file is a schema change."""
        required = set[int]()
        for field, indexes in self.indexes_by_field.items():
            if field.name in _CORE_FIELDS or not self.is_sparse:
                # The number of photo columns follows the listing that has the most photos.
                required.update(indexes[:1] if field.name == "image_urls" else indexes)
        return sorted(required)


class LayoutResolver:
    """Finds the layout of each table of one provider."""

    def __init__(
        self,
        provider_settings: ProviderSettings,
        custom_fields: Sequence[Field] = (),
        private_patterns: Sequence[str] = (),
    ) -> None:
        self.provider_settings = provider_settings
        self.custom_fields = custom_fields
        self.header_mapper = HeaderMapper(provider_settings, custom_fields)
        self.private_columns = PrivateColumns(private_patterns)
        self._layouts: dict[tuple[object, ...], Layout] = {}

    def resolve_layout(self, table: RawTable) -> Layout:
        mapping = self.header_mapper.map_table(table.header, table.cells)
        key = (table.header, "sheet" in table.properties, bool(table.list_names), mapping)
        if (layout := self._layouts.get(key)) is None:
            layout = self._layouts[key] = Layout(*key, *self._select_columns(table.header, mapping))
        return layout

    def _select_columns(
        self, header: tuple[str, ...], mapping: ColumnMapping
    ) -> tuple[dict[Field, tuple[int, ...]], frozenset[int]]:
        """Return the readable columns of each field in `mapping`, and the confidential columns."""
        private_indexes = frozenset(
            index for index, name in enumerate(header) if self.private_columns.is_private(name)
        )
        indexes_by_field = {}
        for field in (*FIELDS, *self.custom_fields):
            if indexes := tuple(
                index
                for index in mapping.indexes_by_field.get(field.name, ())
                if index not in private_indexes or self._is_exempt(field, header[index])
            ):
                indexes_by_field[field] = indexes
        return indexes_by_field, private_indexes

    def _is_exempt(self, field: Field, name: str) -> bool:
        """Return whether `columns` maps `field` to `name`, which only looks confidential."""
        mapped_names = map(normalize_header, self.provider_settings.columns.get(field.name, ()))
        return normalize_header(name) in mapped_names and not self.private_columns.is_configured(
            name
        )


def create_layout_resolver(provider: str, settings: Settings) -> LayoutResolver:
    return LayoutResolver(
        settings.get_provider(provider), settings.custom_fields, settings.feeds.private_columns
    )


def get_column_name(field: Field) -> str:
    """Return the name of the column of `field` in `stock_listings`."""
    return field.name if field.name in FIELDS_BY_NAME else CUSTOM_PREFIX + field.name
