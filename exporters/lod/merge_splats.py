"""Splat levels of detail: each cluster of neighbours is replaced by one Gaussian with the same moments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from exporters.asset import AssetError, Blendshape, Skin, Splats
from exporters.blendshapes import create_blendshape
from exporters.gaussians import compute_covariance_factors, decompose_factors, get_splat_normals, orient_splats
from exporters.lod.features import embed_blendshapes
from exporters.skinning import INFLUENCE_COUNT, compute_skinning_matrices, select_top_influences, transform_points
from exporters.threads import run_concurrently

LLOYD_ITERATIONS = 4
CANDIDATE_COUNT = 3  # nearest clusters that a splat can be assigned to
FEATURE_COST = 2.0  # of a unit of squared colour difference, in squared cluster radii
NORMAL_COST = 0.4  # the colour difference that a unit difference of normals counts as
MOTION_COST = 50.0  # and that a metre of blendshape motion counts as
MAX_SCATTER_GAIN = 4.5  # on the variance of a cluster's centres; about 4 makes a regular grid opaque
POSED_SCATTER_GAIN = 3.0  # the same, as the minimum in a pose
MAX_STRETCH_GAIN = 3.0  # of a splat's smaller tangential variance, which one pose may add
BISECTION_STEPS = 10
_REGULARISER = 1e-6 * np.eye(3)


def merge_splats(splats: Splats, count: int, poses: Sequence[np.ndarray] = ()) -> Splats:
    """Return exactly `count` splats that cover the same surface, or `splats` if it has no more than that.

    Relative density is preserved, and splats with different dominant joints never merge. They are widened to
    cover the surface in `poses` too, which are skinning matrices [J, 4, 4]. Raises AssetError if `count` is less than
    the number of dominant joints.
    """
    if count >= len(splats):
        return splats
    parts = np.zeros(len(splats), int)
    if splats.skin is not None:
        dominant_joints = np.take_along_axis(splats.skin.joints, splats.skin.weights.argmax(axis=1)[:, None], axis=1)
        parts = np.unique(dominant_joints.ravel(), return_inverse=True)[1]
    sizes = np.bincount(parts)
    if count < len(sizes):
        raise AssetError(f"cannot merge down to {count:,} splats: this asset needs at least {len(sizes)}")
    quotas = 1 + np.diff(np.cumsum(sizes - 1) * (count - len(sizes)) // (len(splats) - len(sizes)), prepend=0)
    features = _compute_features(splats)
    clusters = np.empty(len(splats), int)

    def cluster_part(part: int) -> None:
        members = np.flatnonzero(parts == part)
        local = _cluster_points(splats.positions[members].astype(float), features[members], quotas[part])
        clusters[members] = quotas[:part].sum() + local

    run_concurrently(*(partial(cluster_part, part) for part in range(len(quotas))))
    return _merge_clusters(splats, clusters, poses)


def _compute_features(splats: Splats) -> np.ndarray:
    """Return [N, 3 to 9]: colour, then the normal and the blendshape motion, which keep layers and lips apart."""
    features = [splats.colours]
    if splats.has_normals:
        features.append(NORMAL_COST * get_splat_normals(splats))
    if splats.blendshapes:
        features.append(MOTION_COST * embed_blendshapes(splats))
    return np.hstack(features)


def _cluster_points(points: np.ndarray, features: np.ndarray, count: int) -> np.ndarray:
    """Return each point's cluster [N]: k-d tree partitions, refined by Lloyd iterations on position and features."""
    clusters = np.empty(len(points), int)
    clusters[KDTree(points, leafsize=1).indices] = np.arange(len(points)) * count // len(points)
    for _ in range(LLOYD_ITERATIONS if count >= CANDIDATE_COUNT else 0):
        mean = _build_mean_matrix(clusters, np.ones(len(points)))
        centres = mean @ points
        centre_features = mean @ features
        offsets = _compute_squared_lengths(points - centres.take(clusters, axis=0))
        distances, nearest = KDTree(centres).query(points, CANDIDATE_COUNT)
        feature_distances = _compute_squared_lengths(features[:, None] - centre_features.take(nearest, axis=0))
        costs = distances**2 + FEATURE_COST * distances[:, 1:2] ** 2 * feature_distances
        anchors = _find_minima(offsets, clusters, count)  # fixed, so that no cluster empties
        clusters = nearest[np.arange(len(points)), costs.argmin(axis=1)]
        clusters[anchors] = np.arange(count)
    return clusters


def _find_minima(values: np.ndarray, clusters: np.ndarray, count: int) -> np.ndarray:
    """Return the index [count] of the first minimum of `values` [N] in each of the `clusters` [N]."""
    minima = np.full(count, np.inf)
    np.minimum.at(minima, clusters, values)
    indices = np.flatnonzero(values == minima[clusters])
    return indices[np.unique(clusters[indices], return_index=True)[1]]


def _compute_squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", vectors, vectors)


def _merge_clusters(splats: Splats, clusters: np.ndarray, poses: Sequence[np.ndarray]) -> Splats:
    areas = _compute_areas(np.sort(splats.scales.astype(float), axis=1)) + 1e-30
    masses = np.maximum(splats.opacities, 1e-6) * areas
    mean = _build_mean_matrix(clusters, masses)
    mass = np.bincount(clusters, masses)
    centres = mean @ splats.positions
    offsets = splats.positions - centres[clusters]
    factors = compute_covariance_factors(splats.rotations_wxyz, splats.scales).astype(float)
    covariances = (mean @ (factors @ factors.mT).reshape(-1, 9)).reshape(-1, 3, 3)
    scatter = _compute_scatter(mean, offsets)
    variances, axes = np.linalg.eigh(covariances + scatter)
    variances = variances.clip(0)

    # Matched moments alone leave gaps between clusters. Widen each along the surface, not along its normal, until
    # its opacity times area equals that of its members.
    opacities = mean @ splats.opacities
    widening = np.einsum("nia,nij,nja->na", axes, scatter, axes).clip(0) * (0, 1, 1) * (MAX_SCATTER_GAIN - 1)
    low, high = np.zeros(len(centres)), np.ones(len(centres))
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        is_too_small = opacities * _compute_areas(np.sqrt(variances + middle[:, None] * widening)) < mass
        low, high = np.where(is_too_small, middle, low), np.where(is_too_small, high, middle)
    sigmas = np.sqrt(variances + high[:, None] * widening)
    opacities = np.minimum(mass / (_compute_areas(sigmas) + 1e-30), 1)

    skin = splats.skin and select_top_influences((mean @ _build_weight_matrix(splats.skin)).toarray())
    if splats.skin is not None and skin is not None and poses:
        tangents = axes[:, :, 1:]
        footprints = np.square(sigmas[:, 1:, None]) * np.eye(2)
        rest_deficit = _clip_eigenvalues(POSED_SCATTER_GAIN * tangents.mT @ scatter @ tangents - footprints, np.inf)

        def compute_posed_scatter(pose: np.ndarray, skin: Skin, merged_skin: Skin) -> np.ndarray:
            """Return the members' covariances [K, 2, 2] in `pose`, in the tangent frames of the bind pose."""
            posed = transform_points(compute_skinning_matrices(skin, pose), splats.positions)
            linear = compute_skinning_matrices(merged_skin, pose)[:, :, :3] + _REGULARISER
            to_tangents = tangents.mT @ _invert_matrices(linear)
            return to_tangents @ _compute_scatter(mean, posed - (mean @ posed).take(clusters, axis=0)) @ to_tangents.mT

        # Skinning moves centres apart without widening the splats.
        tasks = (partial(compute_posed_scatter, pose, splats.skin, skin) for pose in poses)
        for posed_scatter in run_concurrently(*tasks):
            deficit = POSED_SCATTER_GAIN * posed_scatter - rest_deficit - footprints
            footprints += _clip_eigenvalues(deficit, MAX_STRETCH_GAIN * np.square(sigmas[:, 1]))
        values, vectors = np.linalg.eigh(footprints)
        axes[:, :, 1:] = tangents @ vectors
        sigmas[:, 1:] = np.sqrt(values.clip(0))

    rotations_wxyz, scales = decompose_factors((axes * sigmas[:, None, :])[:, :, ::-1])
    harmonics = splats.harmonics
    if harmonics is not None:
        harmonics = (mean @ harmonics.reshape(len(splats), -1)).reshape(len(centres), -1, 3).astype(np.float32)
    merged = replace(
        splats,
        positions=centres.astype(np.float32),
        rotations_wxyz=rotations_wxyz,
        scales=scales,
        opacities=opacities.astype(np.float32),
        colours=(mean @ splats.colours).astype(np.float32),
        skin=skin,
        harmonics=harmonics,
        blendshapes=tuple(_merge_blendshape(shape, splats, mean.tocsc(), scales) for shape in splats.blendshapes),
    )
    return orient_splats(merged, mean @ get_splat_normals(splats)) if splats.has_normals else merged


def _merge_blendshape(shape: Blendshape, splats: Splats, mean: sparse.csc_array, scales: np.ndarray) -> Blendshape:
    """Average the offsets. A merged splat has new axes, so both tangent ones get its members' largest growth."""
    shape_mean = mean[:, shape.indices]
    offsets = {"position_offsets": shape_mean @ shape.position_offsets}
    if shape.scale_offsets is not None:
        growth = (shape.scale_offsets / splats.scales[shape.indices].clip(1e-9))[:, :2].max(axis=1, keepdims=True)
        offsets["scale_offsets"] = (shape_mean @ growth) * scales * (1, 1, 0)
    return create_blendshape(shape.name, **offsets)


def _clip_eigenvalues(matrices: np.ndarray, maximum: np.ndarray | float) -> np.ndarray:
    """Return symmetric `matrices` [K, 2, 2] with their eigenvalues clipped to [0, `maximum` [K]]."""
    (xx, xy), (_, yy) = matrices.transpose(1, 2, 0)
    centre = (xx + yy) / 2
    radius = np.hypot(xx - centre, xy)
    low, high = np.clip([centre - radius, centre + radius], 0, maximum)
    gain = (high - low) / (2 * radius).clip(1e-300)  # on the traceless part, which holds the eigenvectors
    mean, difference = (low + high) / 2, gain * (xx - centre)
    return np.stack([mean + difference, gain * xy, gain * xy, mean - difference], axis=1).reshape(-1, 2, 2)


def _invert_matrices(matrices: np.ndarray) -> np.ndarray:
    """Invert `matrices` [K, 3, 3] by their cofactors, which is several times faster than LAPACK on each."""
    a, b, c = matrices.transpose(1, 0, 2)
    adjugates = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2)
    return adjugates / np.einsum("ni,ni->n", a, adjugates[:, :, 0])[:, None, None]


def _compute_scatter(mean: sparse.csr_array, offsets: np.ndarray) -> np.ndarray:
    """Return each cluster's covariance [K, 3, 3] of its members' `offsets` [N, 3] from its centre."""
    return (mean @ np.einsum("ni,nj->nij", offsets, offsets).reshape(-1, 9)).reshape(-1, 3, 3)


def _compute_areas(ascending_sigmas: np.ndarray) -> np.ndarray:
    return ascending_sigmas[:, 1] * ascending_sigmas[:, 2]


def _build_mean_matrix(clusters: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Return the matrix [clusters, N] that computes weighted means."""
    return sparse.csr_array((weights / np.bincount(clusters, weights)[clusters], (clusters, np.arange(len(clusters)))))


def _build_weight_matrix(skin: Skin) -> sparse.csr_array:
    rows = np.arange(len(skin.joints)).repeat(INFLUENCE_COUNT)
    shape = len(skin.joints), max(int(skin.joints.max()) + 1, INFLUENCE_COUNT)
    return sparse.csr_array((skin.weights.ravel(), (rows, skin.joints.ravel())), shape=shape)
