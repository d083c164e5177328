"""Joins a Ray cluster, or starts one on loopback."""

import importlib
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolkit.dependencies import require_modules
from toolkit.errors import ToolkitError

_CONNECT_TIMEOUT_SECONDS = 10
_LOGGING_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
# Ray reads this once, at import. Despite its name, 0 keeps a cluster on loopback on every system.
_MULTI_NODE_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
local_worker_environment: dict[str, str] = {}  # restores the user's home directory in a local cluster's workers


@contextmanager
def connect_to_cluster(address: str) -> Iterator[str]:
    """Join the cluster at `host:port` or `auto`, or start a `local` one, and yield its address.

    A process that is already connected keeps its connection. Raises ToolkitError if the cluster cannot be reached.
    """
    require_modules("ray", extra="farm", feature="--ray")
    with ExitStack() as stack:
        stack.enter_context(_set_environment({"RAY_USAGE_STATS_ENABLED": "0"}))
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            if address == "local":
                stack.enter_context(_start_local_cluster())
            else:
                stack.enter_context(_join_cluster(address))
        yield sys.modules["ray"].get_runtime_context().gcs_address


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray

    try:
        if address != "auto":  # Ray would retry a closed port for many minutes
            parts = urlsplit(address if "//" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("the address must be HOST:PORT, auto or local")
            socket.create_connection((parts.hostname, parts.port), timeout=_CONNECT_TIMEOUT_SECONDS).close()
        context = ray.init(address, **_LOGGING_OPTIONS)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ToolkitError(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from error
    with context:
        yield


@contextmanager
def _start_local_cluster() -> Iterator[None]:
    """Run a cluster on loopback, behind a token of its own.

    Even with usage statistics off, a head node queries the clouds' metadata services, unless its home directory holds a
    cluster description. So it gets a temporary home with an empty one. Detecting TPUs would query them too.
    """
    ray = _import_ray_for_loopback()
    home_variables = ("HOME", "USERPROFILE")
    variables = {_MULTI_NODE_VARIABLE: "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as home, _set_environment(variables):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        local_worker_environment.update({name: os.environ[name] for name in home_variables if name in os.environ})
        try:
            with _set_environment(dict.fromkeys(home_variables, home)):
                options = {"include_dashboard": False, "object_store_memory": 100_000_000, "resources": {"TPU": 0}}
                ray.init("local", **options, **_LOGGING_OPTIONS)
            yield
        finally:
            local_worker_environment.clear()
            ray.shutdown()


@cache
def _import_ray_for_loopback() -> Any:
    default = "1" if sys.platform == "linux" else "0"
    if "ray" in sys.modules and os.environ.get(_MULTI_NODE_VARIABLE, default) != "0":
        raise ToolkitError("Ray was imported too early to keep a local cluster on loopback: call ray.init yourself")
    with _set_environment({_MULTI_NODE_VARIABLE: "0"}):
        return importlib.import_module("ray")


@contextmanager
def _set_environment(values: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(previous_values)
