"""Removing the API key from response bodies, which can echo the request."""

import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from stock_pipeline.settings.resolution import AutograbSettings
from stock_pipeline.storage.state.database import StateDatabase
from stock_pipeline.storage.state.schema import autograb_responses, pending_redactions

_MIN_REDACTED_LENGTH = 6  # a shorter API key is a placeholder, and could match vehicle data
_REPLACEMENT = "***"
_SELECT_PENDING = pending_redactions.select()


def serialize_body(body: Mapping[str, Any], settings: AutograbSettings) -> str:
    """Return `body` as JSON without the API key, whichever JSON escaping the response gave it."""
    text, api_key = json.dumps(body), _escape_api_key(settings)
    return text.replace(api_key, _REPLACEMENT) if api_key else text


def redact_migrated_responses(state: StateDatabase, settings: AutograbSettings) -> None:
    """Remove the API key from the responses of format version 1, unless that is already done.

    The migration cannot do it, because a process without the API key may run it.
    """
    with state.connect() as connection:
        is_pending = connection.execute(_SELECT_PENDING).first() is not None
    if not (is_pending and (api_key := _escape_api_key(settings))):
        return
    body = autograb_responses.c.body
    redacted = sa.func.replace(body, api_key, _REPLACEMENT)
    update = autograb_responses.update().filter_by(status=200).where(body != redacted)
    with state.begin_transaction() as connection:
        connection.execute(update.values(body=redacted))
        connection.execute(pending_redactions.delete())


def _escape_api_key(settings: AutograbSettings) -> str | None:
    """Return the API key as `json.dumps` writes it, or None if it is too short to redact."""
    escaped = json.dumps(settings.api_key.get_secret_value())[1:-1]
    return escaped if len(escaped) >= _MIN_REDACTED_LENGTH else None
