"""How one listing was resolved, from what each asset recorded about it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from stock_pipeline.autograb.models import Lookup
from stock_pipeline.autograb.response_cache import ResponseCache
from stock_pipeline.checks.audit import describe_hold
from stock_pipeline.diagnostics.delisting import describe_delisting
from stock_pipeline.diagnostics.late_feeds import find_late_feeds
from stock_pipeline.diagnostics.lookups import get_initial_lookup, trace_lookups
from stock_pipeline.diagnostics.published import scan_all_listings
from stock_pipeline.diagnostics.remediation import REMEDIATIONS
from stock_pipeline.diagnostics.search import ListingMatch, Row
from stock_pipeline.diagnostics.suggestions import read_suggestions
from stock_pipeline.feeds.files import (
    FeedFile,
    from_frame,
)
from stock_pipeline.publishing.key_retention import PREVIOUS_KEY
from stock_pipeline.resolution.responses import IMPORTED_STATUS
from stock_pipeline.schemas.datasets import (
    DECRYPTED_DATASET,
    RESOLVED_DATASET,
    DatasetSpec,
)
from stock_pipeline.schemas.enums import LookupKind, RejectionReason, ResolutionMethod, RowAction
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.settings.models import Settings
from stock_pipeline.steps.input_versions import InputName
from stock_pipeline.storage.lake.lake import Lake

_IDENTIFIER_LABELS = {
    "supplied_key": "key",
    "agvi": "agvi",
    "vin": "VIN",
    "nvic_code": "NVIC",
    "registration": "registration",
}
_MAX_BODY_CHARACTERS = 300


class Line(NamedTuple):
    label: str
    text: str


def _describe_replacement(retired_key: str, successor: str) -> Line:
    return Line("Retired", f"An override replaces the key {retired_key} with {successor}.")


@dataclass(frozen=True)
class ListingExplainer:
    match: ListingMatch
    settings: Settings
    lake: Lake
    cache: ResponseCache

    def explain_listing(self) -> Iterator[Line]:
        row = self.match.row
        (file,) = from_frame(self.match.listings.read_part("files").filter(file_id=row["file_id"]))
        received_at = self.settings.format_time(file.received_at)
        yield Line("File", f"{file.path}, row {row['source_row']}, received {received_at}.")
        held_row = self._find_held_row()
        if held_row or "delisted_at" not in row:
            yield from self._explain_lateness(file)
        supplied = [
            f"{label} {row[name]}" for name, label in _IDENTIFIER_LABELS.items() if row.get(name)
        ]
        yield Line("Supplied", f"{', '.join(supplied) or 'No key, agvi, VIN or NVIC'}.")
        if held_row:
            yield from self._explain_published_row(held_row)
        elif "delisted_at" in row:
            yield Line("Outcome", describe_delisting(self.match, file, self.settings))
        elif row["action"] == RowAction.DELETE:
            yield Line("Outcome", "Deleted by a delta, so it is in neither table.")
        elif row["sold"]:
            yield Line("Outcome", "Sold: the file marks it so, and it is in neither table.")
        else:
            yield from self._explain_resolution()
            yield from self._explain_outcome()

    def _explain_lateness(self, file: FeedFile) -> Iterator[Line]:
        late_feeds = find_late_feeds(self.match.provider, self.match.listings, self.settings)
        for feed in late_feeds.filter(pl.col("feed").eq_missing(file.feed)).head(1).to_dicts():
            yield Line(
                "Late",
                f"The feed {feed['feed']} is late: its last file is dated "
                f"{self.settings.format_time(feed['last_file_at'])}. Without another, its listings "
                f"expire on {self.settings.format_time(feed['expires_at'])}.",
            )

    def _explain_resolution(self) -> Iterator[Line]:
        decrypted, resolved = self._read_row(DECRYPTED_DATASET), self._read_row(RESOLVED_DATASET)
        if not (decrypted and resolved):
            return
        if resolved["resolution_method"] == ResolutionMethod.OVERRIDE:
            key = resolved["override_key"] or "no key"
            yield Line("Override", f"An override assigns {key}. {resolved['override']}")
            return
        yield from self._explain_lookups(get_initial_lookup(self.match.row, self.settings.autograb))
        if decrypted["key"]:
            yield Line("Key", f"{decrypted['key']}, from {decrypted['key_source']}.")
        if identifier := resolved["recovered_by"]:
            yield Line("Recovery", f"The tiers found no key, so its {identifier.upper()} was used.")
            if identifier == LookupKind.VIN:
                yield from self._explain_lookups(Lookup(identifier, resolved["vin"]))
        if plaintext := resolved["decrypted_key"]:
            key_date = resolved["cipher_key_date"]
            source = f"The cipher key of {key_date:%B %Y}" if key_date else "The mock mapping"
            yield Line("Decrypted", f"{source} decrypts it to {plaintext}.")
        result = resolved["replaced_key"] or resolved["resolved_key"] or "no key"
        yield Line("Tier", f"{resolved['resolution_method']}, which returned {result}.")
        if retired_key := resolved["replaced_key"]:
            yield _describe_replacement(retired_key, resolved["resolved_key"])

    def _explain_lookups(self, initial_lookup: Lookup | None) -> Iterator[Line]:
        for (kind, code), response in trace_lookups(
            initial_lookup, self.cache, self.settings.autograb
        ):
            if response is None:
                yield Line("Autograb", f"No response is cached for {kind} {code}.")
                continue
            if response["status"] == IMPORTED_STATUS:
                text = f"import-keys loaded {response['key']} for {kind} {code}."
                yield Line("Imported", text)
                continue
            fetched_at = self.settings.format_time(
                datetime.fromtimestamp(response["fetched_at"], UTC)
            )
            body = " ".join(response["body"].split())[:_MAX_BODY_CHARACTERS]
            text = f"Requested {kind} {code} on {fetched_at}: HTTP {response['status']}, {body}"
            yield Line("Autograb", text)

    def _explain_outcome(self) -> Iterator[Line]:
        published = self.match.published
        version = self.match.listings.input_versions[InputName.LISTINGS]
        if published.input_versions[InputName.LISTINGS] != version:
            yield Line("Outcome", "Its file is parsed, but that run has not published.")
            yield Line("Fix", "Wait for the run or, if it failed, run `stock-pipeline run`.")
            return
        same_row = {name: self.match.row[name] for name in ("source_file", "source_row")}
        rows = scan_all_listings(published).filter(pl.col("held_since").is_null(), **same_row)
        for row in rows.head(1).collect().to_dicts():
            yield from self._explain_published_row(row)

    def _find_held_row(self) -> Row | None:
        """Return the published row that a hold keeps under this listing's stock number, if any."""
        key = {name: self.match.row[name] for name in LISTING_KEY}
        published = self.match.published
        if None in key.values() or self.match.row.get("reason"):
            return None
        rows = published.scan_part(STOCK_INT.name).filter(pl.col("held_since").is_not_null(), **key)
        if "delisted_at" in self.match.row:  # an earlier vehicle may have had the stock number
            rows = rows.filter(pl.col("vin").eq_missing(self.match.row["vin"]))
        return next(iter(rows.collect().to_dicts()), None)

    def _explain_published_row(self, row: Row) -> Iterator[Line]:
        if reason := row.get("reason"):
            yield Line("Outcome", f"Rejected as {reason}. {row['detail']}")
            yield Line("Fix", REMEDIATIONS[RejectionReason(reason)])
            if row["resolution_method"] and reason != RejectionReason.EXCLUDED:
                yield from self._suggest_override(row)
        else:
            vehicle = " ".join(
                str(row[f"redbook_{name}"] or "") for name in ("year", "make", "model")
            )
            key = row["redbook_vehicle_key"]
            yield Line("Outcome", f"Published in stock_int as {key}, a {vehicle}.")
        if row["held_since"] or row["recovered_by"] == PREVIOUS_KEY:
            yield from self._explain_replaced_key(row)
        if row["recovered_by"] == PREVIOUS_KEY:
            yield from self._explain_retention(row)
        if row["held_since"]:
            files = self.match.listings.read_part("files")
            path = files.filter(pl.col("file_id").eq_missing(row["hold_file_id"]))["path"].first()
            options = ["--provider", self.match.provider, "--dealer", row["dealer_id"]]
            yield Line(
                "Held",
                f"It has kept this row since {self.settings.format_time(row['held_since'])}, "
                f"because {describe_hold(row['hold_cause'], str(path or ''))}. "
                f"To accept the change, run: {shlex.join(['stock-pipeline', 'release', *options])}",
            )
        if row["warnings"]:
            yield Line("Warnings", row["warnings"])

    def _explain_replaced_key(self, row: Row) -> Iterator[Line]:
        """Yield the replacement of a held or retained key by its successor, if there was one."""
        published = self.match.published
        keys = (
            published.scan_part(STOCK_INT.name)
            .filter(
                pl.col("resolution_method") != ResolutionMethod.OVERRIDE,
                listing_id=row["listing_id"],
            )
            .select("replaced_key", "redbook_vehicle_key")
        )
        for retired_key, successor in keys.drop_nulls().collect().iter_rows():
            yield _describe_replacement(retired_key, successor)

    def _explain_retention(self, row: Row) -> Iterator[Line]:
        stock = self.match.published.scan_part(STOCK_INT.name)
        retentions = stock.filter(listing_id=row["listing_id"]).select(
            "retention_reason", "retained_since"
        )
        for reason, since in retentions.drop_nulls().collect().iter_rows():
            end = since + timedelta(days=self.settings.resolve.retain_key_days)
            yield Line(
                "Retained",
                f"It keeps its previous key until {self.settings.format_time(end)}, and would "
                f"otherwise be rejected as {reason}.",
            )
            yield Line("Fix", REMEDIATIONS[RejectionReason(reason)])
            yield from self._suggest_override(row)

    def _suggest_override(self, row: Row) -> Iterator[Line]:
        listing = pl.DataFrame([row], STOCK_INT.schema)
        (suggestions,) = read_suggestions(self.lake, listing).to_list()
        if suggestions:
            lines = (f"{entry['key']}  {entry['description']}" for entry in suggestions)
            yield Line("Suggested", "\n".join(lines))
        command = [
            *("stock-pipeline", "override", "--provider", self.match.provider),
            *("--dealer", row["dealer_id"], "--stock-no", row["stock_no"]),
            *("--key", suggestions[0]["key"] if suggestions else "VEHICLE_KEY"),
        ]
        action = "Check that the key is this vehicle's" if suggestions else "Find the vehicle's key"
        yield Line("Or", f"{action}, and assign it:\n{shlex.join(command)}")

    def _read_row(self, spec: DatasetSpec[Any]) -> Row | None:
        if not (dataset := self.lake.read_dataset(spec, self.match.provider)):
            return None
        rows = dataset.scan_part("rows").filter(**{name: self.match.row[name] for name in ROW_KEY})
        return next(rows.collect().iter_rows(named=True), None)
