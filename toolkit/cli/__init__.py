"""The `toolkit` command.

Each subcommand is a module whose `run` is a typed function, or an `App` of further subcommands. The function's
docstring is the help text. Heavy dependencies are imported inside `run`, so that help and usage errors are fast.
"""

import atexit
import gc
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter

from toolkit.cli.arguments import UsageError, convert_tokens
from toolkit.errors import ToolkitError

COMMANDS = {
    "build-avatar": "Turn a photo into a rigged Gaussian avatar.",
    "batch": "Build many avatars, on one machine or a farm.",
    "export": "Convert an asset, or make a lower level of detail.",
    "render": "Render images and videos of an asset.",
    "view": "Open an asset in the browser.",
    "validate": "Check an asset's splats, mesh and skin.",
    "evaluate": "Measure reconstruction quality on scans, characters or photos.",
    "train": "Train the networks and derive the body model.",
    "compile": "Build and check ONNX Runtime or TensorRT engines for a model.",
    "bench": "Time the toolkit and its baselines.",
    "doctor": "Report which features work on this machine.",
}
_GC_THRESHOLD = 100_000  # allocations between collections: the libraries create a million long-lived objects
_SWITCH_INTERVAL_SECONDS = 0.0005  # each NumPy call waits this long for the GIL while another thread imports
_INTERRUPTED_EXIT_CODE = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own.

    Returns:
        The exit code: 0 on success, and 1 if the input or the run failed.

    Raises:
        SystemExit: With code 2, for wrong usage.
    """
    tokens = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr: a legacy code page cannot encode every file name
    if argv is None:
        # OpenBLAS's idle threads otherwise spin for 0.1 s after its import and after each call, and slow the others.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        gc.set_threshold(_GC_THRESHOLD)
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        atexit.register(_skip_final_collection)
        if tokens[:1] in (["build-avatar"], ["export"], ["render"]):
            from toolkit.allocator import configure_allocator

            configure_allocator()
    asset_logger = logging.getLogger("exporters")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    if tokens[:1] != ["validate"]:  # validate lists these warnings in its report
        asset_logger.addHandler(handler)
    try:
        return parse_command(tokens)() or 0
    except UsageError as error:
        command = ["toolkit", *(token for token in tokens[:1] if token in COMMANDS)]
        print(f"error: {error}\nRun `{' '.join(command)} --help` for usage.", file=sys.stderr)
        raise SystemExit(2) from error
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE
    except Exception as error:
        from exporters.asset import AssetError  # imports NumPy

        if not isinstance(error, ToolkitError | AssetError | OSError):
            raise
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"error: {cause}", file=sys.stderr)
        return 1
    finally:
        asset_logger.removeHandler(handler)


def parse_command(tokens: Sequence[str]) -> partial[int | None]:
    """Return the command that `tokens` name, bound to its arguments. Raises UsageError if they are invalid."""
    app = App(
        name="toolkit",
        help="One photo in, a rigged Gaussian avatar out.",
        help_format="plaintext",
        version_flags=(),
        default_parameter=Parameter(negative=(), allow_repeating=True, converter=convert_tokens),
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        module_name = f"toolkit.cli.{name.replace('-', '_')}"
        if tokens and tokens[0] == name:
            module = importlib.import_module(module_name)
            app.command(module.run, name=name)
            tokens = _insert_implicit_values(tokens, getattr(module, "IMPLICIT_VALUES", {}))
        else:
            app.command(f"{module_name}:run", name=name, help=summary, sort_key=index)
    try:
        function, arguments, _ = app.parse_args(tokens, exit_on_error=False, print_error=False, verbose=False)
    except (CycloptsError, ToolkitError) as error:
        raise UsageError(str(error)) from error
    if getattr(function, "__name__", None) == "help_print" and not set(tokens) & set(app.help_flags):
        raise UsageError(f"expected a command, one of {', '.join(_list_subcommands(app, tokens))}")
    return partial(function, *arguments.args, **arguments.kwargs)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # its bindings print every uncollected object as a leak
        gc.freeze()


def _list_subcommands(app: App, tokens: Sequence[str]) -> list[str]:
    return [name for name in app.parse_commands(tokens)[1][-1] if not name.startswith("-")]


def _insert_implicit_values(tokens: Sequence[str], implicit_values: dict[str, float]) -> list[str]:
    """Give each option in `implicit_values` its value, unless a number follows it. Cyclopts has no optional values."""
    return [
        f"{token}={implicit_values[token]}"
        if token in implicit_values and not re.match(r"[-+]?\.?\d", following)
        else token
        for token, following in pairwise([*tokens, ""])
    ]
