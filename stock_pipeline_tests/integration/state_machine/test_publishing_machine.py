"""Random sequences of deliveries, operator actions and crashes, against the publishing invariants.

Set STATE_MACHINE_SEEDS, such as to "100 101 102", to run other seeds.
"""

import hashlib
import itertools
import os
import random
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import hypothesis
import polars as pl
import time_machine
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stock_pipeline.schemas.additional_columns import select_additional_columns
from stock_pipeline.schemas.datasets import PUBLISHED_DATASET
from stock_pipeline.schemas.published_tables import DATA_COLUMNS
from stock_pipeline.schemas.reference_tables import VEHICLES
from stock_pipeline.steps.operator_actions import request_release, request_rollback
from stock_pipeline.storage.lake import event_log
from stock_pipeline.storage.lake.published_parts import read_published_state
from stock_pipeline.storage.state.releases import ReleaseKind
from stock_pipeline_tests.integration.state_machine.crashes import (
    CrashPoint,
    SimulatedCrash,
    inject_crash,
)
from stock_pipeline_tests.integration.state_machine.dealer_model import DAMAGE_KINDS, DealerModel
from stock_pipeline_tests.support.harness import REFERENCE_CSV, PipelineHarness
from stock_pipeline_tests.support.snowflake_replica import SnowflakeReplica, read_lake_tables
from stock_pipeline_tests.support.step_runner import StepRunner

PROVIDER = "dms"
FULL_CATALOGUE = REFERENCE_CSV[VEHICLES.name]
CATALOGUES = [
    FULL_CATALOGUE,
    FULL_CATALOGUE.replace("FORD2022CCCC", "FORD2023DDDD"),
    FULL_CATALOGUE.replace("Body Type", "Shape"),
    FULL_CATALOGUE.replace("Hatch", "Sedan"),
]
# More than a run's or a sync's writes, so that each of them can be selected.
WRITE_COUNTS = {"lake_file": 20, "manifest": 6, "state": 2}
SNOWFLAKE_STATEMENT_COUNT = 40
EXPECTED_COVERAGE = {
    *(f"crash in {target}" for target in [*WRITE_COUNTS, "snowflake"]),
    "hold",
    "release",
    "rollback",
    "sync",
}
MAX_SEED_COUNT = 6


class PublishingMachine(RuleBasedStateMachine):
    def __init__(self, autograb, coverage):
        super().__init__()
        self.coverage, self.stack = coverage, ExitStack()
        self.clock = self.stack.enter_context(time_machine.travel(datetime(2027, 2, 1, tzinfo=UTC)))
        directory = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.pipeline = PipelineHarness(Path(directory), autograb)
        self.replica = self.stack.enter_context(closing(SnowflakeReplica(self.pipeline)))
        state = self.stack.enter_context(self.pipeline.open_state())
        self.runner = StepRunner(self.pipeline.settings, state)
        self.runner.refresh_references()
        self.dealers = [DealerModel("D1", has_vins=False), DealerModel("D2", has_vins=True)]
        self.exports, self.previous_events = {}, []
        for dealer in self.dealers:
            self._write_export(dealer.dealer_id, dealer.export_file())
        self._run_provider(can_crash=False)

    @initialize(seed=st.integers(0, 2**32))
    def seed_parameters(self, seed):
        """Seed the rules' parameters, for which Hypothesis would favour a few small values."""
        self.rng = random.Random(seed)

    def teardown(self):
        self.stack.close()

    @rule()
    def deliver_file(self):
        dealer = self.rng.choice(self.dealers)
        dealer.trade_listings(self.rng)
        self._write_export(dealer.dealer_id, dealer.export_file())
        self._run_provider()

    @rule()
    def deliver_damaged_file(self):
        dealer = self.rng.choice(self.dealers)
        stock = self.published.stock.filter(dealer_id=dealer.dealer_id)
        expected_rows = {(row.stock_no, row.key, row.price) for row in dealer.listings}
        columns = ("stock_no", "redbook_vehicle_key", "price")
        was_intact = (
            self.is_current
            and set(stock.select(columns).rows()) == expected_rows
            and not stock["held_since"].count()
        )
        self._write_export(dealer.dealer_id, dealer.export_file(self.rng.choice(DAMAGE_KINDS)))
        self._run_provider()
        if was_intact:
            stock = self.published.stock.filter(dealer_id=dealer.dealer_id)
            assert set(stock.select(columns).rows()) == expected_rows
        if self._list_releasable_kinds() and self.rng.random() < 0.4:
            self.release_listings()

    @rule()
    def change_catalogue(self):
        self.pipeline.write_reference(VEHICLES.name, self.rng.choice(CATALOGUES))
        self.runner.refresh_references([VEHICLES])
        self._run_provider()

    @precondition(lambda self: self._list_releasable_kinds())
    @rule()
    def release_listings(self):
        kind = self.rng.choice(self._list_releasable_kinds())
        dealer_id = self.rng.choice([None, None, "D1", "D2"])
        counts = request_release(PROVIDER, dealer_id, kind, self.runner.lake, self.runner.state)
        self.coverage["release"] += counts.listing_count > 0
        self._run_provider()

    @precondition(
        lambda self: self.is_current and self.published.files.filter(status="taken").height
    )
    @rule()
    def roll_back_file(self):
        path = self.rng.choice(self.published.files.filter(status="taken")["path"].to_list())
        rolled_back_count = self.published.files.filter(status="rolled_back").height
        request_rollback(PROVIDER, [path], self.runner.lake, self.runner.state)
        self._run_provider()
        if self.is_current:
            assert self.published.files.filter(status="rolled_back").height == rolled_back_count + 1
            self.coverage["rollback"] += 1

    @rule()
    def advance_clock(self):
        """Pass a day, or the deadline of holds, of retained keys or of feeds."""
        self.clock.shift(timedelta(days=self.rng.choice([1, 1, 4, 8, 31])))
        self._run_provider()
        self.runner.record_days(self.runner.settings.get_today() - timedelta(days=1))

    @precondition(lambda self: self.is_current)
    @rule()
    def repeat_run(self):
        commit_id = self.metadata.commit_id
        self._run_provider(can_crash=False)
        assert self.metadata.commit_id == commit_id

    @rule()
    def sync_snowflake(self):
        """Crash a sync at one statement, and then let the next one converge."""
        initial_tables = None
        countdown = itertools.count(self.rng.randrange(SNOWFLAKE_STATEMENT_COUNT), -1)
        if self.replica.statements:
            initial_tables = self.replica.read_tables()

        def raise_crash(_):
            if next(countdown) == 0:
                raise SimulatedCrash

        expected_tables = read_lake_tables(self.runner.lake)
        self.replica.before_statement = raise_crash
        try:
            self.runner.sync_provider(self.replica.connect)
        except SimulatedCrash:
            self.coverage["crash in snowflake"] += 1
            if initial_tables:
                assert self.replica.read_tables() in (initial_tables, expected_tables)
            self.runner.sync_provider(self.replica.connect)
        assert self.replica.read_tables() == expected_tables
        self.coverage["sync"] += 1

    @invariant()
    def check_event_numbers_are_gapless_and_append_only(self):
        events = [drop_nulls(event) for event in self.events.iter_rows(named=True)]
        assert events[: len(self.previous_events)] == self.previous_events
        numbers = [event["event_number"] for event in events]
        assert numbers == list(range(1, self.metadata.last_event_number + 1))
        self.previous_events = events

    @invariant()
    def check_replayed_log_equals_stock(self):
        stock = self.published.stock
        assert not stock.select("dealer_id", "stock_no").is_duplicated().any()
        rows = {row["listing_id"]: select_data(row) for row in stock.iter_rows(named=True)}
        assert len(rows) == stock.height
        assert replay_events(self.events) == rows

    @invariant()
    def check_row_counts_reconcile(self):
        stock, rejected = self.published.stock, self.published.rejected
        for dealer in self.published.dealers.iter_rows(named=True):
            rows = stock.filter(dealer_id=dealer["dealer_id"])
            assert dealer["published_count"] == rows.height
            assert dealer["held_count"] == rows["held_since"].count()
            assert dealer["rejected_count"] == (rejected["dealer_id"] == dealer["dealer_id"]).sum()

        # Account for each row of each active file from the model's own copy of that file.
        expected_counts, held_rows = Counter(), stock.drop_nulls("held_since")
        held_keys = set(held_rows.select("dealer_id", "stock_no").rows())
        outputs = pl.concat(
            [stock.filter(pl.col("held_since").is_null()), rejected], how="diagonal"
        )
        expected_rows = Counter()
        for sha256 in self.published.files.filter(status="taken")["sha256"]:
            dealer_id, export = self.exports[sha256]
            expected_counts["input"] += export.text.count("\n") - 1
            expected_counts["malformed"] += export.text.count("\n") - 1 - len(export.listings)
            for listing in export.listings:
                if listing.status:
                    expected_counts["sold"] += 1
                elif (dealer_id, listing.stock_no) in held_keys:
                    expected_counts["held"] += 1
                else:
                    expected_rows[dealer_id, listing.stock_no, listing.price] += 1
        well_formed = outputs.filter(pl.col("reason").ne_missing("row_malformed"))
        assert Counter(well_formed.select("dealer_id", "stock_no", "price").rows()) == expected_rows
        counts = self.metadata.row_counts
        assert expected_counts == Counter(
            input=counts.input_count,
            sold=counts.sold_count,
            held=counts.held_count,
            malformed=outputs.height - well_formed.height,
        )

    def _write_export(self, dealer_id, export):
        self.exports[hashlib.sha256(export.text.encode()).hexdigest()] = (dealer_id, export)
        path = self.pipeline.deliver_file(export.text, f"{dealer_id}.csv")
        now = datetime.now(UTC).timestamp()
        os.utime(path, (now, now))

    def _run_provider(self, can_crash=True):
        """Run the provider. A run that crashes leaves its work to the next rule."""
        point = None
        if can_crash and (rng := self.rng).random() < 0.4:
            target = rng.choice(list(WRITE_COUNTS))
            point = CrashPoint(target, rng.randrange(WRITE_COUNTS[target]), rng.random() < 0.5)
        hypothesis.note(f"crash_point={point}")
        try:
            with inject_crash(point):
                self.runner.publish_provider()
            self.is_current = True
        except SimulatedCrash:
            self.coverage[f"crash in {point.target}"] += 1
            self.is_current = False
        self.coverage["run"] += 1
        dataset = self.runner.lake.require_dataset(PUBLISHED_DATASET, PROVIDER)
        self.metadata, self.published = dataset.metadata, read_published_state(dataset)
        self.events = event_log.scan_events(dataset).collect()
        self.coverage["hold"] += self.published.stock["held_since"].count() > 0

    def _list_releasable_kinds(self):
        columns = {ReleaseKind.HOLDS: "held_since", ReleaseKind.RETAINED_KEYS: "retained_since"}
        return [kind for kind, name in columns.items() if self.published.stock[name].count()]


def drop_nulls(row):
    return {name: value for name, value in row.items() if value is not None}


def select_data(row):
    names = [*(column.name for column in DATA_COLUMNS), *select_additional_columns(row)]
    return drop_nulls({name: row[name] for name in names})


def replay_events(events):
    """Return the data columns by `listing_id`, and verify each event against the previous row."""
    rows = {}
    for event in events.iter_rows(named=True):
        old_row, row = rows.pop(event["listing_id"], None), select_data(event)
        match event["event"]:
            case "listed":
                assert old_row is None
            case "updated":
                changed_columns = {name for name, _ in old_row.items() ^ row.items()}
                assert set(event["changed_columns"].split(",")) == changed_columns
                assert event["previous_price"] == old_row.get("price")
            case _:
                assert (event["event"], row) == ("delisted", old_row)
                assert event["cause"]
                continue
        rows[event["listing_id"]] = row
    return rows


def test_publishing_random_operations_and_crashes_preserve_invariants(autograb, monkeypatch):
    def run_seed(seed):
        create_machine = hypothesis.seed(seed)(lambda: PublishingMachine(autograb, coverage))
        run_state_machine_as_test(create_machine, settings=settings)

    monkeypatch.setattr(event_log, "_FULL_SEGMENT_ROW_COUNT", 20)
    coverage = Counter()
    settings = hypothesis.settings(
        max_examples=7,
        stateful_step_count=16,
        derandomize=True,
        database=None,
        phases=[hypothesis.Phase.generate],  # shrinking would take minutes
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for seed in os.environ.get("STATE_MACHINE_SEEDS", "").split():
        run_seed(int(seed))
    # Hypothesis omits a random subset of the rules from each example, so add seeds as needed.
    for seed in range(MAX_SEED_COUNT):
        if seed and set(+coverage) >= EXPECTED_COVERAGE:
            break
        run_seed(seed)
    assert EXPECTED_COVERAGE - set(+coverage) == set()
