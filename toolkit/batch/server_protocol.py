"""Calls from workers to the one process that owns a GPU, as bytes, so that any transport can carry them."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolkit.batch.builder import Builder

_PING = b""


class ServerHost:
    """Holds the builder's server. Thread-safe if that is."""

    def __init__(self, builder: Builder) -> None:
        self._server = builder.create_server()

    def handle_request(self, request: bytes) -> bytes:
        if request == _PING:
            return _PING
        try:
            method, arguments = pickle.loads(request)
            return pickle.dumps((getattr(self._server, method)(*arguments), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return pickle.dumps((None, error))


@dataclass(frozen=True)
class ServerClient:
    send_request: Callable[[bytes], bytes]  # returns `ServerHost.handle_request`'s reply; thread-safe and picklable

    def wait_until_ready(self) -> None:
        self.send_request(_PING)

    def call_method(self, method: str, *arguments: Any) -> Any:
        """Return the result of the server's `method`, or raise its exception."""
        result, error = pickle.loads(self.send_request(pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)))
        if error:
            raise error
        return result
