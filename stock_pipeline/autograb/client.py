"""One HTTP request to Autograb."""

import asyncio
import re
import ssl
from functools import cache
from typing import Self
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from yarl import URL

from stock_pipeline.autograb.classification import classify_response
from stock_pipeline.autograb.models import ApiResponse, HttpResponse, Lookup, Outcome
from stock_pipeline.schemas.enums import LookupKind
from stock_pipeline.settings.resolution import AutograbSettings

_VIN_PATH = "/v2/vehicles/vins/{vin}"


class AutograbClient:
    def __init__(self, settings: AutograbSettings) -> None:
        self._settings = settings
        self._url_templates = {
            LookupKind.VIN.value: _build_url_template(settings, _VIN_PATH),
            LookupKind.AGVI.value: _build_url_template(settings, settings.agvi_path),
        }
        # These are not the session's default headers, which aiohttp also sends to a proxy.
        self._headers = {
            "ApiKey": settings.api_key.get_secret_value(),
            "Accept": "application/json",
            "User-Agent": "stock-pipeline",
        }
        is_https = settings.base_url.scheme == "https"
        self._session = aiohttp.ClientSession(
            # The executor limits the connections.
            connector=aiohttp.TCPConnector(limit=0, ssl=_get_ssl_context() if is_https else True),
            proxy=_get_proxy(str(settings.base_url)),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch_vehicle(self, lookup: Lookup) -> ApiResponse:
        """Request `lookup` once. A network failure is an outcome, not an exception."""
        timeout = self._settings.request_timeout_seconds
        url = URL(self._build_url(lookup), encoded=True)
        try:
            async with (
                asyncio.timeout(timeout),
                self._session.get(url, headers=self._headers, allow_redirects=False) as reply,
            ):
                response = HttpResponse(reply.status, reply.headers, await reply.read())
        except TimeoutError:
            return ApiResponse(Outcome.FAILED, text=f"no response within {timeout:g} s")
        except aiohttp.ClientConnectorError as error:  # the address can be the proxy's
            return ApiResponse(
                Outcome.UNREACHABLE, text=f"cannot connect to {error.host}:{error.port}"
            )
        except aiohttp.ClientError:
            return ApiResponse(Outcome.FAILED, text="the connection was lost")
        return classify_response(lookup, response, self._settings)

    def _build_url(self, lookup: Lookup) -> str:
        # An agvi is a dealer's text. Escape dots too, so that `..` cannot traverse the path.
        code = quote(lookup.code, safe="").replace(".", "%2E")
        return self._url_templates[lookup.kind].replace(f"{{{lookup.kind}}}", code)


def _build_url_template(settings: AutograbSettings, path: str) -> str:
    """Return the URL of `path`, which has the placeholder `{vin}` or `{agvi}`."""
    base_url = str(settings.base_url).rstrip("/")
    # Autograb documents its base URL with the version, which the paths also have.
    if re.match(r"/v\d+/", path):
        base_url = base_url.removesuffix("/v2")
    return f"{base_url}{path}?{urlencode(settings.query_parameters)}".removesuffix("?")


@cache
def _get_ssl_context() -> ssl.SSLContext:
    """Return a context that trusts the same certificates as httpx, which are slow to load."""
    return httpx.create_ssl_context()


def _get_proxy(base_url: str) -> str | None:
    """Return the proxy that HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY give `base_url`."""
    url, proxies = urlsplit(base_url), getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    return address if "://" in address else f"http://{address}"
