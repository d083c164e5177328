"""`toolkit view`."""

import contextlib
import os
import sys
import time
from pathlib import Path


def run(asset: Path, /, *, port: int = 0, no_browser: bool = False, splat_axes: str | None = None) -> None:
    """Open an asset in the browser.

    Args:
        asset: A glb, USD, PLY, SPZ, SOG or .splat file.
        port: The port on 127.0.0.1; 0 selects a free one.
        no_browser: Only print the address.
        splat_axes: The axes of a PLY, SPZ, SOG or .splat file that declares none, such as RUB (default: RDF).
    """
    import webbrowser

    from toolkit.viewer import serving

    with serving(asset, port=port, splat_axes=splat_axes) as address, contextlib.suppress(KeyboardInterrupt):
        print(f"showing {asset} at {address} (Ctrl+C stops)", file=sys.stderr, flush=True)
        if not no_browser and not (_has_desktop() and webbrowser.open(address)):
            print("no browser opened here: open that address yourself, or forward its port with ssh", file=sys.stderr)
        while True:
            time.sleep(60)  # unlike a lock, this wakes on Ctrl+C on Windows too


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
