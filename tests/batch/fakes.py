"""A builder that costs nothing. Each "photo" is a text file whose first word selects how its build behaves."""

import errno
import json
import os
import signal
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from exporters import FORMAT_SUFFIXES
from toolkit.errors import ToolkitError

COPY_COUNT = 2000  # of the photo's text in each avatar file
_connection = {}


class FakeServer:
    def __init__(self):
        self._barrier = threading.Barrier(2, timeout=60)

    def describe_process(self):
        return {"pid": os.getpid(), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}

    def await_second_call(self):
        self._barrier.wait()

    def reject_photo(self):
        raise ToolkitError("the server rejected it")

    def exit_process(self):
        print("illegal memory access", flush=True)
        os._exit(1)


@dataclass(frozen=True)
class FakeBuilder:
    call_directory: Path  # gets a file for each call
    model_version: str = "1"
    gpus: int = 0
    delay_seconds: float = 0.0
    load_behaviour: str = "succeed"

    def version(self, options):
        return self.model_version

    def gpu_count(self, options):
        return self.gpus

    def create_server(self):
        if self.load_behaviour == "no server":
            raise ImportError("libcuda is missing")
        return FakeServer()

    def connect_server(self, call_server):
        _connection["call_server"] = call_server

    def load(self):
        print("a library's output")
        if self.load_behaviour == "exit" or (self.load_behaviour == "exit once" and self._is_first_call("load")):
            os._exit(3)

    def warm_up(self, options):
        start_time = time.time()
        if options.device == "cuda":
            raise ToolkitError("there is no GPU")
        time.sleep(self.delay_seconds)
        self._record_call("warm_up", "", start_time)

    def build(self, job, folder):
        start_time = time.time()
        text = job.photo.read_text()
        behaviour = text.split()[0]
        (folder / "photo.jpg").write_text("thumbnail")
        for name in job.formats:
            with (folder / f"avatar{FORMAT_SUFFIXES[name]}").open("w") as file:
                file.write(text * (COPY_COUNT // 2))
                file.flush()
                time.sleep(self.delay_seconds)
                self._inject_fault(behaviour, job)
                file.write(text * (COPY_COUNT // 2) + str(job.options.height or ""))
        (folder / "matte.png").write_text("detected")
        fit = json.loads(text[4:]) if behaviour == "fit" else {}
        report = {"model": str(job.options.model), "fit": fit, "warnings": [text] * (behaviour == "warn")}
        (folder / "report.json").write_text(json.dumps(report))
        self._record_call("build", job.name, start_time)

    def list_calls(self, method="build"):
        calls = (json.loads(path.read_text()) for path in self.call_directory.glob("*.json"))
        return sorted((call for call in calls if call["method"] == method), key=lambda call: call["start_time"])

    def _inject_fault(self, behaviour, job):
        if behaviour == "reject":
            raise ToolkitError(f"no person found in {job.photo} with /opt/models/pose.bin")
        if behaviour == "group":
            raise ToolkitError("the photo shows 2 people: pick one with --person 1 to 2")
        if behaviour == "bug":
            raise KeyError("oops")
        if behaviour == "crash" or (behaviour == "flaky" and self._is_first_call(job.id)):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        if behaviour == "hang":
            self._record_call("hang", job.name, 0)
            time.sleep(600)
        while behaviour == "await" and len(self.list_calls("warm_up")) < int(job.photo.read_text().split()[1]):
            time.sleep(0.05)  # until that many workers have started
        if behaviour in ("await_second_call", "reject_photo") or (
            behaviour == "exit_process" and self._is_first_call(job.id)
        ):
            _connection["call_server"](behaviour)
        if behaviour == "full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _is_first_call(self, name):
        try:
            (self.call_directory / f"{name}.called").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _record_call(self, method, name, start_time):
        call = {"method": method, "name": name, "pid": os.getpid(), "start_time": start_time, "end_time": time.time()}
        call |= {"gpu": os.environ.get("CUDA_VISIBLE_DEVICES"), "threads": os.environ.get("NUMBA_NUM_THREADS")}
        if _connection:
            call["server"] = _connection["call_server"]("describe_process")
        path = self.call_directory / uuid.uuid4().hex
        path.write_text(json.dumps(call))
        path.rename(path.with_suffix(".json"))
