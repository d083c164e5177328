"""Prints the seconds that each of several views of an asset takes to render, as JSON on standard error.

A baseline's interpreter runs this file too, so it uses only the syntax and the API of version 0.2.0.
"""

import json
import sys
import time

from exporters import read_asset
from toolkit.splats import render
from toolkit.splats.sheets import orbit_cameras


def time_views(path: str, size: int, view_count: int) -> list[float]:
    splats = read_asset(path).splats
    assert splats is not None
    azimuths = [360 * view / view_count for view in range(view_count)]
    cameras = orbit_cameras(splats.positions, azimuths, width=size, height=size)
    seconds = []
    for camera in cameras[:1] + cameras:
        start_time = time.perf_counter()
        render(splats, camera, device="cpu")
        seconds.append(time.perf_counter() - start_time)
    return seconds[1:]  # the first loads the kernels


if __name__ == "__main__":
    print(json.dumps(time_views(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))), file=sys.stderr)
