"""A GPU's server as a child process, behind an authenticated socket that only this machine can reach."""

import logging
import secrets
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, answer_challenge, deliver_challenge
from typing import Any

from toolkit.batch.builder import Builder
from toolkit.batch.child_process import ChildProcess
from toolkit.batch.server_protocol import ServerClient, ServerHost

_ADDRESS_PREFIX = "\\\\.\\pipe\\" if sys.platform == "win32" else "\0"  # neither leaves a file behind
_BACKLOG = 1024  # connections
_LISTEN_POLL_SECONDS = 0.02

_log = logging.getLogger(__name__)


class LocalServer:
    """Its address survives a restart, and a client connects for each call, so workers need no notice of one."""

    def __init__(self, builder: Builder, environment: Mapping[str, str]) -> None:
        self._address = f"{_ADDRESS_PREFIX}toolkit-{secrets.token_hex(16)}"
        key = secrets.token_bytes(32)
        self._create_process = partial(ChildProcess, partial(_serve_forever, builder, self._address, key), environment)
        self._running: tuple[ChildProcess, Future[Any]] | None = None
        self.client = ServerClient(partial(_send_request, self._address, key))

    def ensure_running(self) -> None:
        """Start the process unless it is listening, and wait until it listens or exits."""
        if self._is_listening():
            return
        if self._running:
            process, future = self._running
            error = future.exception()
            cause = process.describe_exit(error) if isinstance(error, BrokenExecutor) else repr(error)
            _log.warning("warning: restarting a GPU's server (%s)", cause)
            self.kill_process()
        process = self._create_process()
        future = process.submit_call()
        self._running = process, future
        while not (future.done() or self._is_listening()):
            with suppress(TimeoutError):
                future.exception(_LISTEN_POLL_SECONDS)

    def kill_process(self) -> None:
        if self._running:
            self._running[0].kill_process()
            self._running = None

    def _is_listening(self) -> bool:
        try:
            Client(self._address).close()
        except OSError:
            return False
        return True


def _send_request(address: str, key: bytes, request: bytes) -> bytes:
    try:
        with Client(address, authkey=key) as connection:
            connection.send_bytes(request)
            return connection.recv_bytes()
    except (OSError, EOFError) as error:
        raise ConnectionError("the GPU's server exited") from error


def _serve_forever(builder: Builder, address: str, key: bytes) -> None:
    with Listener(address, backlog=_BACKLOG) as listener:
        host = ServerHost(builder)
        while True:
            threading.Thread(target=_serve_connection, args=(host, listener.accept(), key), daemon=True).start()


def _serve_connection(host: ServerHost, connection: Connection, key: bytes) -> None:
    """The handshake is here, and not in `accept`, so that a stalled client blocks no other."""
    with connection, suppress(OSError, EOFError, AuthenticationError):
        deliver_challenge(connection, key)
        answer_challenge(connection, key)
        connection.send_bytes(host.handle_request(connection.recv_bytes()))
