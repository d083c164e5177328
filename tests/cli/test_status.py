import sys

import numba
import pytest

from toolkit.cli.status import report_compilation


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compilation_is_reported_once_and_only_in_a_terminal(capsys, monkeypatch, is_terminal):
    def double_value(value):
        return 2 * value

    double_value.__module__ = "toolkit.cli"
    kernel = numba.njit(double_value)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with report_compilation():
        assert kernel(kernel(1)) == 4
    assert capsys.readouterr().err.strip() == "compiling kernel 1 (first run only)..." * is_terminal
