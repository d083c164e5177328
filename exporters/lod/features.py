"""Low-dimensional features by which simplification tells apart points that deform differently."""

import numpy as np

from exporters.asset import Mesh, Splats


def embed_blendshapes(part: Splats | Mesh) -> np.ndarray:
    """Return a random projection [N, 3] of all position offsets, in metres. It roughly preserves distances."""
    rng = np.random.default_rng(0)
    embedding = np.zeros((len(part.positions), 3))
    for shape in part.blendshapes:
        embedding[shape.indices] += shape.position_offsets @ rng.normal(size=(3, 3)) / np.sqrt(3)
    return embedding
