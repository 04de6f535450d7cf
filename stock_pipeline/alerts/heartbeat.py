"""The heartbeat request, which lets an external monitor detect a stopped daemon."""

import logging

from pydantic import SecretStr

HEARTBEAT_FAILURE = "The request to alerts.heartbeat_url failed. Check the URL and the service."
_TIMEOUT_SECONDS = 5


def send_heartbeat(url: SecretStr) -> bool:
    """Request `url`, and return whether the response was successful."""
    import httpx  # slow to import

    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each URL at INFO
    try:
        response = httpx.get(
            url.get_secret_value(), timeout=_TIMEOUT_SECONDS, follow_redirects=True
        )
    except httpx.HTTPError, httpx.InvalidURL, ValueError:
        return False
    return response.is_success
