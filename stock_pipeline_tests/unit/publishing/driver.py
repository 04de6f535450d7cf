"""Publish feed files in memory, through the same pure functions as a run, with a manual clock."""

import copy
import csv
import io
import uuid
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from stock_pipeline.checks.audit import check_published_state
from stock_pipeline.feeds.files import FileStatus
from stock_pipeline.feeds.row_validation import is_live, select_merged_sources, validate_rows
from stock_pipeline.publishing.audit_flags import AUDITED_COLUMNS
from stock_pipeline.publishing.commit import compute_commit
from stock_pipeline.publishing.diff import IDENTIFIER_COLUMNS
from stock_pipeline.publishing.state import CommitInputs, PublishedState
from stock_pipeline.resolution.decryption import CipherKey, build_des_decryptor, decrypt_keys
from stock_pipeline.resolution.overrides import apply_overrides
from stock_pipeline.resolution.tiers import apply_tiers
from stock_pipeline.schemas.intermediate_tables import LISTING_KEY, ROW_KEY
from stock_pipeline.schemas.published_tables import STOCK_INT
from stock_pipeline.schemas.reference_tables import LEGACY_MAP, NVIC_MAP, OVERRIDES, VEHICLES
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline_tests.support.feed_builders import PROVIDER, SnapshotBuilder
from stock_pipeline_tests.unit.resolution.builders import (
    CIPHER_KEY,
    COROLLA,
    HILUX,
    HILUX_LEGACY_KEY,
    RANGER,
    RANGER_NVIC,
    enrich_listings,
)

CATALOGUE = {
    COROLLA: {"make": "Toyota", "model": "Corolla", "year": 2020},
    HILUX: {"make": "Toyota", "model": "HiLux", "year": 2021},
    RANGER: {"make": "Ford", "model": "Ranger", "year": 2022},
}
PRICE = 20_000


def make_vin(number):
    """Return a valid VIN that differs from that of any other `number` in at least 3 characters."""
    digits = f"{number:04d}"
    return f"JT{digits}A{digits}B{digits}C"


def make_row(number, key=COROLLA, **columns):
    """Return the feed row of listing `S<number>`, which describes the catalogue's vehicle `key`."""
    identifiers = {"stock_no": f"S{number}", "vin": make_vin(number), "redbook": key}
    return {"dealer_id": "D1", **identifiers, **CATALOGUE[key], "price": PRICE} | columns


def make_rows(count, **columns):
    """Return `count` rows that cycle through the catalogue, so that adjacent keys differ."""
    keys = list(CATALOGUE)
    return [make_row(number, keys[number % len(keys)], **columns) for number in range(count)]


def update_rows(rows, count=None, **columns):
    """Return `rows` with `columns` set in the first `count` of them, or in all."""
    count = len(rows) if count is None else count
    return [row | columns for row in rows[:count]] + rows[count:]


def drop_column(rows, name):
    return [{column: value for column, value in row.items() if column != name} for row in rows]


def shift_column(rows, name):
    """Return `rows` in which each has the value of `name` from the row before it."""
    return [row | {name: rows[index - 1][name]} for index, row in enumerate(rows)]


def format_csv(rows):
    """Return `rows` as CSV. A row with a true `is_malformed` gets surplus cells."""
    names = dict.fromkeys(name for row in rows or [make_row(0)] for name in row)
    names.pop("is_malformed", None)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(names)
    for row in rows:
        surplus_cells = ["surplus", "cells"] if row.get("is_malformed") else []
        writer.writerow([*map(row.get, names), *surplus_cells])
    return buffer.getvalue()


def make_catalogue(catalogue):
    rows = [{"vehicle_key": key} | vehicle for key, vehicle in catalogue.items()]
    return pl.DataFrame(rows, VEHICLES.schema)


class PublishingDriver:
    """One provider's pipeline. Assign the reference attributes to change the next commit's input.

    `responses` are the cached Autograb responses: any other lookup is pending.
    """

    def __init__(self):
        self.feeds = SnapshotBuilder()
        self.vehicles = make_catalogue(CATALOGUE)
        self.legacy_map, self.nvic_map = {HILUX_LEGACY_KEY: HILUX}, {RANGER_NVIC: RANGER}
        self.cipher_keys, self.overrides, self.responses = (CIPHER_KEY,), (), ()
        self.state, self.commit, self.event_frames = PublishedState(), None, ()
        self._hold_releases, self._key_releases, self._reparsed_listings = {}, {}, None

    @property
    def now(self):
        return self.feeds.now

    @property
    def settings(self):
        return self.feeds.snapshot.settings

    def clone_driver(self):
        """Return an independent driver in the same state."""
        clone = copy.copy(self)
        clone.feeds = copy.copy(self.feeds)
        return clone

    def deliver_rows(self, rows, path="stock.csv"):
        self.feeds.apply_file(format_csv(rows), path)

    def publish_rows(self, rows, path="stock.csv"):
        self.deliver_rows(rows, path)
        return self.publish_changes()

    def publish_dealers(self, rows_by_dealer):
        """Publish one file per dealer in one commit, which is much faster than one commit each."""
        self.feeds.apply_batch(
            {
                f"{dealer_id}.csv": format_csv(update_rows(rows, dealer_id=dealer_id))
                for dealer_id, rows in rows_by_dealer.items()
            }
        )
        return self.publish_changes()

    def select_dealer(self, dealer_id):
        """Return a driver for assertions, which has only the rows and events of `dealer_id`."""
        clone = self.clone_driver()
        names = ("stock", "rejected", "dealers", "audit_failures")
        frames = {name: getattr(self.state, name).filter(dealer_id=dealer_id) for name in names}
        clone.state = replace(self.state, **frames)
        clone.commit = replace(self.commit, events=self.commit.events.filter(dealer_id=dealer_id))
        return clone

    def advance_clock(self, **duration):
        self.feeds.now += timedelta(**duration)

    def release_holds(self, dealer_id=None):
        self._hold_releases = self._hold_releases | {dealer_id: self.now}
        self.advance_clock(seconds=1)

    def release_keys(self, dealer_id=None):
        self._key_releases = self._key_releases | {dealer_id: self.now}
        self.advance_clock(seconds=1)

    def roll_back_file(self, path="stock.csv"):
        """Roll back the latest remaining delivery of `path`."""
        snapshot = self.feeds.snapshot
        files = snapshot.files.filter(pl.col("status") != FileStatus.ROLLED_BACK, path=path)
        file_ids = files["file_id"].tail(1)
        self.feeds.snapshot = snapshot.roll_back_files(file_ids, self.feeds.read_archive)

    def update_settings(self, section, **values):
        updated = getattr(self.settings, section).model_copy(update=values)
        settings = self.settings.model_copy(update={section: updated})
        self.feeds.snapshot = replace(self.feeds.snapshot, settings=settings)

    def set_provider_options(self, **options):
        """Replace the provider's settings, and reparse the active files with them."""
        providers = {PROVIDER: ProviderSettings(**options)}
        settings = self.settings.model_copy(update={"providers": providers})
        snapshot = replace(self.feeds.snapshot, settings=settings)
        self.feeds.snapshot = snapshot.reparse_files(self.feeds.read_archive)
        self._reparsed_listings = self.feeds.snapshot.rows.select(*LISTING_KEY, *AUDITED_COLUMNS)

    def publish_changes(self):
        """Compute and apply a commit at the current time, and return the driver."""
        self.feeds.advance_clock()
        listings = validate_rows(self.feeds.snapshot)
        overrides = pl.DataFrame(list(self.overrides), OVERRIDES.schema)
        inputs = CommitInputs(
            PROVIDER,
            self.settings,
            self.now,
            uuid.uuid4().hex,
            listings,
            self.feeds.snapshot.files,
            self._resolve_listings(listings, overrides),
            self.vehicles,
            overrides,
            self._reparsed_listings,
            self._hold_releases,
            self._key_releases,
            select_merged_sources(self.feeds.snapshot, listings),
        )
        self.commit = compute_commit(self.state, inputs)
        # Like the lake, store `stock` only if the commit reports a changed dealer.
        stock = self.commit.state.stock if self.get_changed_dealers() else self.state.stock
        self.state, self._reparsed_listings = replace(self.commit.state, stock=stock), None
        self.event_frames = (*self.event_frames, self.commit.events)
        return self

    def get_changed_dealers(self):
        return sorted(self.commit.changed_keys[STOCK_INT])

    def get_values(self, column, **filters):
        """Return `column` of `stock_int` by stock number, for the rows that match `filters`."""
        return dict(self.state.stock.filter(True, **filters).select("stock_no", column).rows())

    def get_listing(self, stock_no):
        return self.state.stock.row(by_predicate=pl.col("stock_no") == stock_no, named=True)

    def get_reasons(self):
        """Return the `reason` in `stock_rejected` by stock number."""
        return dict(self.state.rejected.select("stock_no", "reason").rows())

    def get_events(self, *columns, **filters):
        """Return a tuple of `columns` for each of the last commit's events that match `filters`."""
        return self.commit.events.filter(True, **filters).select(columns).rows()

    def count_holds(self):
        """Return the number of held listings, by `hold_cause`."""
        held = self.state.stock.drop_nulls("held_since")
        return dict(held["hold_cause"].value_counts().rows())

    def count_causes(self):
        """Return the number of the last commit's `delisted` events, by `cause`."""
        return dict(self.commit.events["cause"].drop_nulls().value_counts().rows())

    def get_failed_checks(self):
        results = check_published_state(
            self.feeds.snapshot.provider, self.state, self.feeds.snapshot.files, self.settings
        )
        return {result.name: result for result in results if not result.passed}

    def _resolve_listings(self, listings, overrides):
        live = listings.filter(is_live()).select(*ROW_KEY, *LISTING_KEY, *IDENTIFIER_COLUMNS)
        enriched = enrich_listings(apply_overrides(live, PROVIDER, overrides), *self.responses)
        cipher_keys = [CipherKey(key.encode(), date(2027, 1, 1)) for key in self.cipher_keys]
        return apply_tiers(
            decrypt_keys(enriched, build_des_decryptor(cipher_keys, "base64", None)),
            pl.DataFrame(list(self.legacy_map.items()), LEGACY_MAP.schema, orient="row"),
            pl.DataFrame(list(self.nvic_map.items()), NVIC_MAP.schema, orient="row"),
        )


def publish_cases(files_by_case, driver=None):
    """Publish each case's sequence of files as a dealer of that name, and return the driver.

    The sequences end in the same commit, so a shorter one starts later.
    """
    driver = driver or PublishingDriver()
    for index in range(-max(map(len, files_by_case.values())), 0):
        driver.publish_dealers(
            {case: files[index] for case, files in files_by_case.items() if len(files) >= -index}
        )
    return driver
