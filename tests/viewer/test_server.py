"""`serving` and `toolkit view`, without a browser."""

import http.client
import os
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest

from exporters import read_asset, write_asset
from toolkit.cli import main
from toolkit.viewer import serving, source


def request_url(address, path=None):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request("GET", path or parts.path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@pytest.fixture
def glb(animated_avatar, tmp_path):
    write_asset(animated_avatar, tmp_path / "avatar.glb")
    return tmp_path / "avatar.glb"


def test_only_the_unchanged_glb_and_the_page_are_served(glb):
    glb.write_bytes(glb.read_bytes().replace(b'"name":"Avatar"', b'"name":"Edited"'))  # a conversion would undo this
    with serving(glb) as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        assert request_url(address + "asset.glb") == (200, glb.read_bytes())
        assert request_url(address.rstrip("/"))[0] == 302
        for name in ("avatar.glb", "../server.py", "%2e%2e/server.py", "build.sh", "../page/main.js"):
            assert request_url(address + name)[0] == 404
        for path in ("/", "/asset.glb", "/guess/asset.glb"):
            assert request_url(address, path)[0] == 404


def test_usd_is_served_as_a_skinned_glb(animated_avatar, tmp_path):
    write_asset(animated_avatar, tmp_path / "avatar.usdz")
    with serving(tmp_path / "avatar.usdz") as address:
        assert [file.name for file in tmp_path.glob("[!.]*")] == ["avatar.usdz"]
        (tmp_path / "served.glb").write_bytes(request_url(address + "asset.glb")[1])
    served = read_asset(tmp_path / "served.glb")
    assert np.allclose(served.splats.positions, animated_avatar.splats.positions, atol=1e-5)
    assert np.allclose(served.splats.skin.weights, animated_avatar.splats.skin.weights, atol=1e-6)


def test_errors_name_their_cause(glb, capsys, monkeypatch):
    def get_error_line(*arguments):
        assert main(["view", *map(str, arguments), "--no-browser"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "no such file" in get_error_line(glb.with_name("absent.glb"))
    assert "cannot listen on port 70000" in get_error_line(glb, "--port", 70000)
    with serving(glb) as address:
        assert "cannot listen on port" in get_error_line(glb, "--port", urlsplit(address).port)
    monkeypatch.setattr(source, "MAX_SPLATS", 100)
    assert "toolkit export --splats" in get_error_line(glb)


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_the_command_opens_a_browser_and_serves_until_interrupted(glb):
    # Python leaves SIGINT ignored if it was so at the start, as it is in a background job.
    program = "import signal, toolkit.cli as c; signal.signal(2, signal.default_int_handler); exit(c.main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = {**os.environ, "BROWSER": "echo"}
    with subprocess.Popen([sys.executable, "-c", program, "view", glb], env=environment, **pipes) as process:
        try:
            address = re.search(r"http://\S+", process.stderr.readline())[0]
            assert process.stdout.readline().strip() == address
            assert b"<canvas" in request_url(address)[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
            assert process.stderr.read() == ""
        finally:
            process.kill()
