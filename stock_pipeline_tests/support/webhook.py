"""An HTTP server that records alerts and heartbeats."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import override

SECRET_PATH = "hook-s3cret-path"


class RecordingWebhook(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.address = f"127.0.0.1:{self.server_port}/{SECRET_PATH}"
        self.status, self.heartbeat_count, self.messages = 200, 0, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @override
    def server_close(self):
        self.shutdown()
        super().server_close()

    def pop_titles(self):
        """Return the titles of the messages received since the last call."""
        messages, self.messages = self.messages, []
        return [message["title"] for message in messages]


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def do_GET(self):
        self.server.heartbeat_count += 1
        self.send_response(self.server.status)
        self.end_headers()

    @override
    def log_message(self, *_):
        pass
