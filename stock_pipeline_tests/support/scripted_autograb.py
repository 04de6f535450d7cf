"""Extend the mock Autograb server with stubs, request recording and fault injection."""

import asyncio
import threading
from collections import defaultdict

from aiohttp import web

from stock_pipeline.demo.mock_autograb import MockAutograb
from stock_pipeline.resolution.codes import VIN_ALPHABET

NO_RESPONSE = object()  # a scripted response that makes the request hang until the client times out

_NO_RESPONSE_SECONDS = 60
_BLOCK_TIMEOUT_SECONDS = 90


def make_vin(index):
    """Return a valid VIN that is unique to `index`."""
    base = len(VIN_ALPHABET)
    digits = (VIN_ALPHABET[index // base**exponent % base] for exponent in range(4))
    return "JTD1" + "K".join(digits) + "234567"


class ScriptedAutograb(MockAutograb):
    """Serve each request from its queued responses, then `response_factory`, then the stubs."""

    def __init__(self):
        super().__init__({})
        self.requests = []
        self.peak_in_flight = 0
        # An optional function from a request to its response, or to None to use the stubs.
        self.response_factory = None
        self.responses_enabled = threading.Event()  # requests block while this event is clear
        self.responses_enabled.set()
        self._in_flight_count = 0
        self._queued_responses = defaultdict(list)

    def stub_vin(self, vin, key=None, agvi=None, confidence="standard"):
        """Stub the response for `vin`. A `key` or `confidence` of None is omitted from the body."""
        vehicle = {"id": agvi} | ({"redbook_code": key} if key else {})
        body = {"success": True, "vehicle": vehicle}
        if confidence:
            body["confidence"] = confidence
        self.responses[f"/v2/vehicles/vins/{vin}"] = body

    def stub_agvi(self, agvi, key):
        """Stub the response for `agvi` with the Redbook key `key`."""
        vehicle = {"id": agvi, "redbook_code": key}
        self.responses[f"/v2/vehicles/{agvi}"] = {"success": True, "vehicle": vehicle}

    def queue_responses(self, code, *responses):
        """Queue `responses` for the next requests for the VIN or agvi `code`, one per request."""
        self._queued_responses[code] += responses

    @property
    def requested_codes(self):
        """Return the VIN or agvi of each request, in order of arrival."""
        return [_get_requested_code(request) for request in self.requests]

    async def handle_request(self, request):
        self.requests.append(request)
        self._in_flight_count += 1
        self.peak_in_flight = max(self.peak_in_flight, self._in_flight_count)
        try:
            if not self.responses_enabled.is_set():
                await asyncio.to_thread(self.responses_enabled.wait, _BLOCK_TIMEOUT_SECONDS)
            response = self._get_scripted_response(request)
            if response is NO_RESPONSE:
                await asyncio.sleep(_NO_RESPONSE_SECONDS)
            return await super().handle_request(request) if response is None else response
        finally:
            self._in_flight_count -= 1

    def _get_scripted_response(self, request):
        if queued := self._queued_responses[_get_requested_code(request)]:
            return queued.pop(0)
        return self.response_factory(request) if self.response_factory else None


def make_error_response(status, message="Something went wrong", **headers):
    """Return a JSON error with `status` and `message`. `_` in a name of `headers` becomes `-`."""
    http_headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    body = {"error": True, "message": message}
    return web.json_response(body, status=status, headers=http_headers)


def make_html_response(status):
    """Return an HTML error page with `status`, as a proxy sends."""
    return web.Response(status=status, text="<h1>Proxy error</h1>", content_type="text/html")


def _get_requested_code(request):
    return request.path.rpartition("/")[2]
