import numpy as np

from toolkit.body.model import load_body
from toolkit.cli import main
from toolkit.pipeline.rig.face_template import load_face_template


def test_train_body_reproduces_the_shipped_body(tmp_path):
    assert main(["train", "body", "--out", str(tmp_path / "body.npz")]) == 0
    derived, shipped = load_body(tmp_path / "body.npz"), load_body()
    np.testing.assert_array_equal(derived.triangles, shipped.triangles)
    np.testing.assert_allclose(derived.vertices, shipped.vertices, atol=1e-5)
    np.testing.assert_allclose(derived.joints, shipped.joints, atol=1e-5)
    derived_face, shipped_face = (
        np.einsum("nk,nkd->nd", body.face_barycentric, body.vertices[body.triangles[body.face_triangle]])
        for body in (derived, shipped)
    )
    assert np.linalg.norm(derived_face - shipped_face, axis=1).mean() < 0.002


def test_train_face_reproduces_the_shipped_template(tmp_path):
    assert main(["train", "face", "--out", str(tmp_path / "face.npz")]) == 0
    derived, shipped = load_face_template(tmp_path / "face.npz"), load_face_template()
    assert derived.shape_names == shipped.shape_names
    np.testing.assert_array_equal(derived.body_indices, shipped.body_indices)
    np.testing.assert_allclose(derived.shape_offsets, shipped.shape_offsets, atol=1e-4)
