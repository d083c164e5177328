"""Comparison of splats, and editing of PLY tables."""

import numpy as np
from scipy.spatial import KDTree

from exporters import write_asset
from exporters.asset import Asset
from exporters.gaussians import compute_covariance_factors
from exporters.splat_files.repair import select_splats


def write_splats(splats, path):
    write_asset(Asset(splats), path)
    return path


def compute_covariances(splats):
    factors = compute_covariance_factors(splats.rotations_wxyz, splats.scales)
    return factors @ factors.mT


def assert_same_splats(actual, expected, tolerance=1e-5):
    """Ignores the order. Covariances may differ by 10 * `tolerance` of their largest entry."""
    assert len(actual) == len(expected)
    expected = select_splats(expected, KDTree(expected.positions).query(actual.positions)[1])
    np.testing.assert_allclose(actual.positions, expected.positions, atol=min(tolerance, 1e-3))
    np.testing.assert_allclose(actual.colours, expected.colours, atol=tolerance)
    np.testing.assert_allclose(actual.opacities, expected.opacities, atol=tolerance)
    covariances = compute_covariances(expected)
    errors = abs(compute_covariances(actual) - covariances).max(axis=(1, 2))
    assert (errors <= 10 * tolerance * abs(covariances).max(axis=(1, 2))).all()
    assert (actual.harmonics is None) == (expected.harmonics is None)
    if expected.harmonics is not None:
        np.testing.assert_allclose(actual.harmonics, expected.harmonics, atol=2 * tolerance)


def read_ply_columns(path):
    """Return the columns of a PLY that has one element of floats, by property name."""
    header, body = path.read_bytes().split(b"end_header\n", 1)
    names = [line.split()[2] for line in header.decode().splitlines() if line.startswith("property")]
    return dict(zip(names, np.frombuffer(body, "<f4").reshape(-1, len(names)).T.copy(), strict=True))


def write_ply_columns(columns, path, encoding="binary_little_endian", comment="none"):
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    header = ["ply", f"format {encoding} 1.0", f"comment {comment}", f"element vertex {len(rows)}"]
    header += [f"property {column.dtype.name} {name}" for name, column in columns.items()]
    body = rows.astype(rows.dtype.newbyteorder(">" if "big" in encoding else "<")).tobytes()
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()).encode()
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + body)
    return path
