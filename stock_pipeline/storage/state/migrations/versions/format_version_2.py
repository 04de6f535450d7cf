"""Migrate from format version 1 to version 2: rename the tables, and add new ones."""

import json
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"
_ALERT_COLUMNS = {"place": "scope", "subjects": "affected_ids"}
# Version 1 table: (version 2 table, renamed columns).
_RENAMES: dict[str, tuple[str, dict[str, str]]] = {
    "arrivals": ("received_files", {"problem": "read_error"}),
    "releases": ("hold_releases", {}),
    "answers": ("autograb_responses", {"answered_at": "fetched_at"}),
    "claims": ("lookup_leases", {}),
    "budget": ("daily_call_counts", {"spent": "call_count"}),
    "usage": ("autograb_usage", {}),
    "sealed": ("encrypted_secrets", {"name": "key_sha256", "content": "ciphertext"}),
    "wakings": ("provider_invalidations", {"count": "invalidation_count"}),
    "running": ("run_leases", {}),
    "troubles": ("active_alerts", _ALERT_COLUMNS),
    "told": ("sent_notifications", _ALERT_COLUMNS),
}


def upgrade() -> None:
    for old_table, (new_table, columns) in _RENAMES.items():
        op.rename_table(old_table, new_table)
        for old_column, new_column in columns.items():
            op.alter_column(new_table, old_column, new_column_name=new_column)
    for table in ("active_alerts", "sent_notifications"):  # the check moved to another asset
        op.execute(
            f"UPDATE {table} SET name = 'held_removals of stock_int' "
            "WHERE name = 'held_removals of stock_listings'"
        )
    op.create_index("received_files_by_path", "received_files", ["provider", "path", "arrival_id"])
    op.add_column("received_files", sa.Column("archive_key", sa.Text))
    op.execute(
        "UPDATE received_files SET archive_key = 'raw/' || substr(sha256, 1, 2) || '/' || sha256"
    )
    op.add_column(
        "hold_releases", sa.Column("kind", sa.Text, nullable=False, server_default="holds")
    )
    op.create_table(
        "file_rollbacks",
        sa.Column("rollback_id", sa.Integer, primary_key=True),
        sa.Column("provider", sa.Text, nullable=False),
        sa.Column("arrival_id", sa.Integer, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text),
        sa.Column("rolled_back_at", sa.Double, nullable=False),
    )
    op.create_table(
        "warehouse_syncs",
        sa.Column("provider", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("synced_at", sa.Double, nullable=False),
    )
    op.create_table(
        "unfinished_parses",
        sa.Column("provider", sa.Text, primary_key=True),
        sa.Column("started_at", sa.Double, nullable=False),
    )
    op.create_table(
        "lookup_failures",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("code", sa.Text, primary_key=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("failure_count", sa.Integer, nullable=False),
        sa.Column("retry_at", sa.Double, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("outage_at", sa.Double),
    )
    op.create_table(
        "autograb_rate_limits",
        sa.Column("request_digest", sa.Text, primary_key=True),
        sa.Column("resume_at", sa.Double, nullable=False),
    )
    op.create_table(
        "autograb_found_times",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("found_at", sa.Double, nullable=False),
    )
    op.create_index("autograb_usage_by_day", "autograb_usage", ["day"])
    op.create_table(
        "autograb_quotas",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("request_digest", sa.Text, nullable=False),
        sa.Column("month", sa.Date, nullable=False),
        sa.Column("base_quota", sa.BigInteger),
        sa.Column("max_quota", sa.BigInteger),
        sa.Column("request_total", sa.BigInteger),
        sa.Column("recorded_at", sa.Double, nullable=False),
    )
    op.create_table(
        "provider_totals",
        sa.Column("provider", sa.Text, primary_key=True),
        sa.Column("dealer_count", sa.Integer, nullable=False),
        sa.Column("published_count", sa.Integer, nullable=False),
        sa.Column("rejected_count", sa.Integer, nullable=False),
        sa.Column("held_count", sa.Integer, nullable=False),
        sa.Column("recorded_at", sa.Double, nullable=False),
    )
    op.create_table(
        "finished_runs",
        sa.Column("counter_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("run_count", sa.BigInteger, nullable=False),
    )
    op.add_column("active_alerts", sa.Column("run_id", sa.Text))
    op.add_column("sent_notifications", sa.Column("sent_at", sa.Double))
    op.add_column("sent_notifications", sa.Column("recovery_run_id", sa.Text))
    # The repeat interval of an error that version 1 sent starts now.
    op.execute(sa.text("UPDATE sent_notifications SET sent_at = :now").bindparams(now=time.time()))
    _delete_cached_failures()
    _request_redaction()
    if op.get_bind().dialect.name == "postgresql":
        # Version 1 copied ids from SQLite without advancing the sequence that generates them.
        op.execute(
            "SELECT setval(pg_get_serial_sequence('hold_releases', 'release_id'), MAX(release_id)) "
            "FROM hold_releases"
        )


def _delete_cached_failures() -> None:
    """Delete the failures that version 1 cached as results, so that their lookups are pending."""
    connection = op.get_bind()
    rows = connection.execute(sa.text("SELECT kind, code, status, body FROM autograb_responses"))
    if failures := [{"kind": row.kind, "code": row.code} for row in rows if _is_failure(*row)]:
        statement = "DELETE FROM autograb_responses WHERE kind = :kind AND code = :code"
        connection.execute(sa.text(statement), failures)


def _request_redaction() -> None:
    """Prepare the removal of the API key, which version 1 left in the bodies with status 200."""
    connection = op.get_bind()
    table = op.create_table(
        "pending_redactions", sa.Column("migrated_at", sa.Double, primary_key=True)
    )
    query = sa.text("SELECT kind, code, body FROM autograb_responses WHERE status = 200")
    if not (rows := connection.execute(query).all()):
        return
    connection.execute(table.insert(), {"migrated_at": time.time()})
    # Version 2 expects the escaping of `json.dumps`, and no byte order mark.
    rewritten = [
        {"kind": kind, "code": code, "body": json.dumps(_parse_body(body))}
        for kind, code, body in rows
        if "\\" in body or body.startswith(_BYTE_ORDER_MARK)
    ]
    if rewritten:
        statement = "UPDATE autograb_responses SET body = :body WHERE kind = :kind AND code = :code"
        connection.execute(sa.text(statement), rewritten)


def _parse_body(text: str) -> Any:
    return json.loads(text.removeprefix(_BYTE_ORDER_MARK))


def _is_failure(kind: str, code: str, status: int, text: str) -> bool:
    try:
        body = _parse_body(text)
    except ValueError:
        return True
    if status != 200:
        return status != 404 or body.get("error") is not True
    vehicle = body["vehicle"] if isinstance(body.get("vehicle"), dict) else {}
    codes = [body.get("vin"), vehicle.get("vin")] if kind == "vin" else [vehicle.get("id")]
    return body.get("success") is False or any(
        other and str(other).strip().upper() != code.upper() for other in codes
    )
