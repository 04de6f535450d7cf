"""Serve Autograb's VIN and agvi endpoints on the loopback interface, from fixed responses."""

import asyncio
import socket
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Self

from aiohttp import web

API_KEY = "demo-key"


class MockAutograb:
    """Run a mock Autograb HTTP server in a background thread, as a context manager."""

    def __init__(self, responses: Mapping[str, object], latency_seconds: float = 0.0) -> None:
        """Bind a free port. `responses` maps a request path to its JSON body.

        Any other path returns 404. Each authenticated request is delayed by `latency_seconds`.
        """
        self.responses = responses
        self.latency_seconds = latency_seconds
        self.billed_requests: Counter[str] = Counter()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._stop_event = asyncio.Event()
        self._thread = threading.Thread(target=self._run_event_loop, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()

    async def handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        """Return the response to `request`, and count it as billed if its API key is valid."""
        if request.headers.get("ApiKey") != API_KEY:
            return web.json_response({"error": True, "message": "Invalid API key"}, status=401)
        await asyncio.sleep(self.latency_seconds)
        self.billed_requests[request.path] += 1
        if request.path not in self.responses:
            return web.json_response({"error": True, "message": "No such vehicle"}, status=404)
        return web.json_response(self.responses[request.path])

    def _run_event_loop(self) -> None:
        asyncio.run(self._serve_requests(), loop_factory=lambda: self._loop)

    async def _serve_requests(self) -> None:
        server = web.Server(self.handle_request, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=1024).start()
        await self._stop_event.wait()
        await runner.cleanup()
