"""Hub names, against a mock Hub and a mock proxy on the loopback interface."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from toolkit.errors import ToolkitError
from toolkit.models.files import find_model, pin_model

FIRST_COMMIT = "1" * 40
SECOND_COMMIT = "2" * 40


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves one repository, whose config.json holds the hash of its commit. `main` moves after each lookup."""

    def do_CONNECT(self):
        self.send_error(403)

    def do_GET(self):
        self.server.paths.append(self.path)
        commit = SECOND_COMMIT if SECOND_COMMIT in self.path else FIRST_COMMIT
        body = commit
        if self.server.error_status:
            self.send_error(self.server.error_status)
            return
        if "/tree/" in self.path:
            body = json.dumps([{"type": "file", "path": "config.json", "size": 40, "oid": commit}])
        elif self.path.startswith("/api/models/"):
            body = json.dumps({"id": "studio/avatars", "sha": self.server.main_commit})
            self.server.main_commit = SECOND_COMMIT
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha1(body.encode()).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.paths = []
        server.main_commit = FIRST_COMMIT
        server.error_status = None
        server.address = f"127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def evaluate_expression(hub, tmp_path):
    """Return a function that prints an expression, or its ToolkitError, in a new process that uses the mock Hub."""

    def run_expression(expression, **variables):
        code = (
            "from toolkit.models.files import ToolkitError, find_model, pin_model\n"
            f"try: print({expression})\n"
            "except ToolkitError as error: print(error)"
        )
        environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower() and not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://{hub.address}", **variables}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()

    return run_expression


def test_revision_is_resolved_once_and_pinned_name_gives_same_files(hub, evaluate_expression):
    pinned_name = f"studio/avatars@{FIRST_COMMIT}"
    assert evaluate_expression("*[pin_model('studio/avatars') for _ in range(3)]").split() == [pinned_name] * 3
    assert evaluate_expression("pin_model('studio/avatars')") == f"studio/avatars@{SECOND_COMMIT}"
    assert all("studio/avatars" in path for path in hub.paths)
    hub.paths.clear()
    assert evaluate_expression(f"(find_model({pinned_name!r}) / 'config.json').read_text()") == FIRST_COMMIT
    assert not any("main" in path for path in hub.paths)


def test_rejecting_proxy_is_reported_in_one_line(hub, evaluate_expression):
    variables = {"HF_ENDPOINT": f"https://{hub.address}", "HTTPS_PROXY": f"http://{hub.address}"}
    (line,) = evaluate_expression("find_model('studio/avatars')", **variables).splitlines()
    assert "Hub download failed: ProxyError: 403" in line


@pytest.mark.parametrize("status", [401, 404])
def test_http_error_is_reported_in_one_line(hub, evaluate_expression, status):
    hub.error_status = status
    (line,) = evaluate_expression("find_model('studio/avatars')").splitlines()
    assert "Hub download failed" in line
    assert str(status) in line


def test_local_names_never_reach_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.models.files._download_snapshot", pytest.fail)
    monkeypatch.chdir(tmp_path)
    Path("runs/mine").mkdir(parents=True)
    assert [pin_model(name) for name in ("compact", "runs/mine")] == ["compact", "runs/mine"]
    assert find_model("runs/mine") == Path("runs/mine")
    for name in ("runs/typo", Path("other/typo")):
        with pytest.raises(ToolkitError, match="typo is not a directory, `compact` or a Hub name"):
            find_model(name)
