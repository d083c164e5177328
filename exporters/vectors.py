"""Arrays of vectors."""

import numpy as np

MIN_VECTOR_LENGTH = 1e-12  # a shorter vector has no defined direction


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` [..., D] scaled to length 1, in the same float type. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None], MIN_VECTOR_LENGTH)
