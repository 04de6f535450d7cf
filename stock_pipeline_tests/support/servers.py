"""Real servers on loopback, which the tests start and stop."""

import contextlib
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import override

import pytest

from stock_pipeline_tests.support.harness import wait_until

POSTGRES_PASSWORD = "pg-s3cret-word"


def find_program(name):
    """Return the path of `name`. If it is missing, skip the test, or fail with SKIP_NOTHING."""
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not (path := shutil.which(name) or (debian_paths and str(debian_paths[-1]))):
        (pytest.fail if os.environ.get("SKIP_NOTHING") else pytest.skip)(f"{name} is not installed")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def run_postgres():
    """Yield the port of a temporary PostgreSQL server."""
    initdb, port = find_program("initdb"), find_free_port()
    pg_ctl = str(Path(initdb).resolve().with_name("pg_ctl"))
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(POSTGRES_PASSWORD)
        if user:
            shutil.chown(directory, user)

        def run_program(*command):
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            initdb, "data", "-U", "stock", "--pwfile=password", "--auth=md5", "-E", "UTF8", "-N"
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -F -N 200"
        run_program(pg_ctl, "start", "-D", "data", "-l", "log", "-o", options)
        try:
            yield port
        finally:
            run_program(pg_ctl, "stop", "-D", "data", "-m", "immediate")


@contextlib.contextmanager
def run_redis():
    """Yield the URL of a temporary Redis server."""
    port = find_free_port()
    program, options = find_program("redis-server"), ["--bind", "127.0.0.1", "--save", ""]
    command = [program, "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            process.terminate()


class TcpProxy(socketserver.ThreadingTCPServer):
    """Forwards `port` to a loopback server, and can simulate the loss of that server."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self._target_port, self._sockets, self._is_disconnected = target_port, [], False
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def disconnect_clients(self):
        self._is_disconnected = True
        for connection in self._sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def resume_forwarding(self):
        self._is_disconnected = False

    @override
    def finish_request(self, request, client_address):
        with socket.create_connection(("127.0.0.1", self._target_port)) as target:
            self._sockets += [request, target]
            if self._is_disconnected:
                return
            (upload := threading.Thread(target=_copy_stream, args=[request, target])).start()
            _copy_stream(target, request)
            upload.join()

    @override
    def server_close(self):
        self.shutdown()
        self.disconnect_clients()
        super().server_close()


def _copy_stream(source, target):
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
