"""Posed splats and meshes, rendered together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from exporters.asset import Mesh, Splats
from exporters.blendshapes import apply_blendshapes
from exporters.skinning import Ellipsoids, compute_skinning_matrices, transform_mesh
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.materials import light_splats
from toolkit.splats.meshes import render_meshes
from toolkit.splats.renderer import evaluate_harmonics, render
from toolkit.splats.rendering import Rendering

type Part = Splats | Ellipsoids | Mesh


def pose_part(part: Part, bind_to_posed: np.ndarray | None, weights: Mapping[str, float]) -> Part:
    """Apply the blendshape `weights`, then skin by `bind_to_posed` [J, 4, 4] unless it is None."""
    source = part.source if isinstance(part, Ellipsoids) else part
    if any(weights.get(shape.name) for shape in source.blendshapes):
        part = apply_blendshapes(source, weights)  # type: ignore[type-var]
    if bind_to_posed is None or source.skin is None:
        return part
    if isinstance(part, Mesh):
        return transform_mesh(compute_skinning_matrices(source.skin, bind_to_posed), replace(part, blendshapes=()))
    return _as_ellipsoids(part).apply_skinning(bind_to_posed)


def check_expression(parts: Sequence[Splats | Mesh], expression: Mapping[str, float]) -> None:
    """Raise ToolkitError if `expression` names a blendshape that none of `parts` has."""
    names = list(dict.fromkeys(shape.name for part in parts for shape in part.blendshapes))
    if unknown_names := [name for name in expression if name not in names]:
        hint = f"expected one of {', '.join(names)}" if names else "the asset has none: build it with --rig full"
        raise ToolkitError(f"unknown blendshape {unknown_names[0]!r}; {hint}")


def render_parts(parts: Sequence[Part], camera: Camera, lighting: str, device: str) -> Rendering:
    """Render the parts. Splats and meshes occlude each other by their depth at each pixel."""
    meshes = [part for part in parts if isinstance(part, Mesh)]
    splats = [part for part in parts if not isinstance(part, Mesh)]
    if lighting != "unlit":
        splats = [light_splats(_as_ellipsoids(part), camera) for part in splats]
    layers = [render_meshes(meshes, camera, lighting)] if meshes or not splats else []
    if splats:
        layers.append(render(splats[0] if len(splats) == 1 else _merge_splats(splats, camera), camera, device=device))
    if len(layers) == 1:
        return layers[0]
    first, second = layers
    first_weights = np.where(first.depth <= second.depth, 1, 1 - second.alpha)
    second_weights = np.where(first.depth <= second.depth, 1 - first.alpha, 1)
    alpha = first_weights * first.alpha + second_weights * second.alpha
    depth = first_weights * first.alpha * first.depth + second_weights * second.alpha * second.depth
    colour = first_weights[..., None] * first.colour + second_weights[..., None] * second.colour
    return Rendering(colour, alpha, depth / np.maximum(alpha, 1e-6))


def _as_ellipsoids(splats: Splats | Ellipsoids) -> Ellipsoids:
    return splats if isinstance(splats, Ellipsoids) else Ellipsoids.from_splats(splats)


def _merge_splats(parts: Sequence[Splats | Ellipsoids], camera: Camera) -> Ellipsoids:
    ellipsoids = [_as_ellipsoids(part) for part in parts]
    sources = [evaluate_harmonics(replace(e.source, positions=e.shapes[:, :, 3]), camera.position) for e in ellipsoids]
    names = "positions", "rotations_wxyz", "scales", "opacities", "colours"
    arrays = {name: np.concatenate([getattr(source, name) for source in sources]) for name in names}
    merged = Splats(**arrays, antialiased=all(source.antialiased for source in sources))  # type: ignore[arg-type]
    return Ellipsoids(np.concatenate([part.shapes for part in ellipsoids]), merged)
