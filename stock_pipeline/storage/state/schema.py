"""The tables of the state database. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

# Timestamps are epoch seconds, which SQLite and PostgreSQL compare identically.
received_files = sa.Table(
    "received_files",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("arrival_id", sa.Integer, primary_key=True),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("modified_at", sa.Double, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("read_error", sa.Text),
    sa.Column("archive_key", sa.Text),
    sa.Index("received_files_by_path", "provider", "path", "arrival_id"),
)
provider_invalidations = sa.Table(
    "provider_invalidations",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("invalidation_count", sa.Integer, nullable=False),
)
unfinished_parses = sa.Table(
    "unfinished_parses",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("started_at", sa.Double, nullable=False),
)
hold_releases = sa.Table(
    "hold_releases",
    metadata,
    sa.Column("release_id", sa.Integer, primary_key=True),
    sa.Column("provider", sa.Text, nullable=False),
    sa.Column("dealer_id", sa.Text),
    sa.Column("released_at", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False, server_default="holds"),
)
file_rollbacks = sa.Table(
    "file_rollbacks",
    metadata,
    sa.Column("rollback_id", sa.Integer, primary_key=True),
    sa.Column("provider", sa.Text, nullable=False),
    sa.Column("arrival_id", sa.Integer, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text),
    sa.Column("rolled_back_at", sa.Double, nullable=False),
)
warehouse_syncs = sa.Table(
    "warehouse_syncs",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("synced_at", sa.Double, nullable=False),
)
autograb_responses = sa.Table(
    "autograb_responses",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("code", sa.Text, primary_key=True),
    sa.Column("status", sa.Integer, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("fetched_at", sa.Double, nullable=False),
)
# Has a row from the migration of format version 1 until a run has redacted its responses.
pending_redactions = sa.Table(
    "pending_redactions",
    metadata,
    sa.Column("migrated_at", sa.Double, primary_key=True),
)
lookup_leases = sa.Table(
    "lookup_leases",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("code", sa.Text, primary_key=True),
    sa.Column("provider", sa.Text, nullable=False),
)
lookup_failures = sa.Table(
    "lookup_failures",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("code", sa.Text, primary_key=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("failure_count", sa.Integer, nullable=False),
    sa.Column("retry_at", sa.Double, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("outage_at", sa.Double),
)
autograb_rate_limits = sa.Table(
    "autograb_rate_limits",
    metadata,
    sa.Column("request_digest", sa.Text, primary_key=True),
    sa.Column("resume_at", sa.Double, nullable=False),
)
autograb_found_times = sa.Table(
    "autograb_found_times",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("found_at", sa.Double, nullable=False),
)
autograb_quotas = sa.Table(
    "autograb_quotas",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("month", sa.Date, nullable=False),
    sa.Column("base_quota", sa.BigInteger),
    sa.Column("max_quota", sa.BigInteger),
    sa.Column("request_total", sa.BigInteger),
    sa.Column("recorded_at", sa.Double, nullable=False),
)
daily_call_counts = sa.Table(
    "daily_call_counts",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("call_count", sa.Integer, nullable=False),
)
autograb_usage = sa.Table(
    "autograb_usage",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("outcome", sa.Text, primary_key=True),
    sa.Column("calls", sa.Integer, nullable=False),
    sa.Index("autograb_usage_by_day", "day"),
)
encrypted_secrets = sa.Table(
    "encrypted_secrets",
    metadata,
    sa.Column("key_sha256", sa.Text, primary_key=True),
    sa.Column("ciphertext", sa.LargeBinary, nullable=False),
)
run_leases = sa.Table(
    "run_leases",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
)
finished_runs = sa.Table(
    "finished_runs",
    metadata,
    sa.Column("counter_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("run_count", sa.BigInteger, nullable=False),
)

active_alerts = sa.Table(
    "active_alerts",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("is_error", sa.Boolean, nullable=False),
    sa.Column("affected_ids", sa.JSON, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text),
)
sent_notifications = sa.Table(
    "sent_notifications",
    metadata,
    sa.Column("target", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("is_error", sa.Boolean, nullable=False),
    sa.Column("affected_ids", sa.JSON, nullable=False),
    sa.Column("sent_at", sa.Double),
    sa.Column("recovery_run_id", sa.Text),
)
provider_totals = sa.Table(
    "provider_totals",
    metadata,
    sa.Column("provider", sa.Text, primary_key=True),
    sa.Column("dealer_count", sa.Integer, nullable=False),
    sa.Column("published_count", sa.Integer, nullable=False),
    sa.Column("rejected_count", sa.Integer, nullable=False),
    sa.Column("held_count", sa.Integer, nullable=False),
    sa.Column("recorded_at", sa.Double, nullable=False),
)
