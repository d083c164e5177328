import numpy as np
import pytest
import torch

from toolkit.geometry.camera import Camera
from toolkit.splats import reference
from toolkit.splats.packed import COLOUR, OPACITY, POSITION, ROTATION, SCALE
from toolkit.splats.tensors import render_tensors


@pytest.mark.parametrize("seed", range(4))
def test_gradients_match_autograd_on_the_reference(seed):
    """Dense enough that pixels terminate, with splats beyond the frame, behind the camera and fully opaque."""
    random = np.random.default_rng(seed)
    count = 40 * 3**seed // 2
    columns = [random.normal(0, 0.45, (count, 3)), random.uniform(0, 1.3, (count, 1)).clip(max=1)]
    columns += [random.uniform(0.02, 0.25, (count, 3)), random.normal(size=(count, 4)), random.random((count, 3))]
    values = np.column_stack(columns)
    values[0, :3] = 9, 3, 9
    camera = Camera.from_orbit((0, 0, 0), 2.5, 40, 15, focal_px=70, width=45, height=37).crop_image(3, -2, 45, 37)
    grad_outputs = [torch.from_numpy(random.normal(size=(37, 45, channels))) for channels in (3, 1, 1)]

    actual = torch.tensor(values, dtype=torch.float32).requires_grad_()
    expected = torch.tensor(values).requires_grad_()
    colour, alpha, depth = reference.render(*(expected[:, c] for c in (POSITION, ROTATION, SCALE, 3, COLOUR)), camera)
    for planes in (render_tensors(actual, camera), (colour, alpha[..., None], (depth * alpha)[..., None])):
        sum((plane * gradient).sum() for plane, gradient in zip(planes, grad_outputs, strict=True)).backward()
    for field in (POSITION, OPACITY, SCALE, ROTATION, COLOUR):
        assert (actual.grad[:, field] - expected.grad[:, field]).norm() < 5e-3 * expected.grad[:, field].norm()
