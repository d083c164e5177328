"""A child process that runs one call at a time, keeps its output off the terminal, and exits with its parent."""

import os
import re
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import loky
import psutil

_LOG_TAIL_BYTES = 300
_PARENT_POLL_SECONDS = 0.25
_CHILD_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # a script in the working directory must not shadow a module
    "PYTHONFAULTHANDLER": "",  # its dump would follow, and hide, a library's last message
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # bytes; loky would take loading the models for a leak, and restart
}
_call_method: Callable[..., Any]  # set in each child process


class ChildProcess:
    """Each has its own loky executor, so that one can be killed without the others."""

    def __init__(self, call_method: Callable[..., Any], environment: Mapping[str, str]) -> None:
        """`call_method` is copied to the child once, and receives the arguments of each `submit_call`."""
        self._log = tempfile.NamedTemporaryFile(prefix="toolkit-worker-", delete=False)  # noqa: SIM115
        self._executor = loky.ProcessPoolExecutor(
            1,
            initializer=_initialise_child,
            initargs=(call_method, Path(self._log.name), os.getpid()),
            env={**_CHILD_ENVIRONMENT, **environment},
        )

    def submit_call(self, *arguments: Any) -> Future[Any]:
        try:
            return self._executor.submit(_call_in_child, *arguments)
        except BrokenExecutor as error:  # the child died while idle
            future = Future[Any]()
            future.set_exception(error)
            return future

    def describe_exit(self, error: BaseException) -> str:
        status = "".join(re.findall(r"\{(\w+\(-?\d+\))\}", str(error))) or "no exit status"  # as in {SIGSEGV(-11)}
        if status.startswith("SIGKILL"):
            return f"{status}; it may have run out of memory"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"{status}: {last_line}" if last_line else status

    def kill_process(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._log.close()
        with suppress(OSError):
            Path(self._log.name).unlink()


def _initialise_child(call_method: Callable[..., Any], log_path: Path, parent_id: int) -> None:
    global _call_method
    _call_method = call_method
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    with log_path.open("ab") as log:  # keeps the libraries' output off the terminal
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    with suppress(OSError):  # POSIX keeps the open file, and a killed run then leaves none behind
        log_path.unlink()
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(0)


def _call_in_child(*arguments: Any) -> Any:
    return _call_method(*arguments)
