"""Compares two builds from four sides: `python -m tests.gpu.compare_avatars EXPECTED_DIR ACTUAL_DIR SHEET`."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from exporters import read_asset
from toolkit.geometry.camera import Camera
from toolkit.splats import render

MIN_PSNR_DB = 35


def main(expected_directory, actual_directory, sheet_path):
    cameras = [Camera.from_orbit((0, 0.9, 0), 3, 90 * n, focal_px=900, width=400, height=640) for n in range(4)]
    rows = []
    for directory in map(Path, (expected_directory, actual_directory)):
        report = json.loads((directory / "report.json").read_bytes())
        print({key: report[key] for key in ("device", "backend", "seconds")})
        splats = read_asset(directory / "avatar.glb").splats
        rows.append(np.hstack([render(splats, camera, device="cpu").as_rgba() for camera in cameras]))
    Image.fromarray(np.vstack(rows)).save(sheet_path)
    expected, actual = (row[..., :3] / 255 * row[..., 3:] / 255 for row in rows)
    psnr = -10 * np.log10(np.square(actual - expected)[rows[0][..., 3] > 2].mean() + 1e-20)
    print(f"PSNR over the person: {psnr:.1f} dB; expected at least {MIN_PSNR_DB}")
    return int(psnr < MIN_PSNR_DB)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
