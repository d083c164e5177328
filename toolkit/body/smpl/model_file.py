"""Loads a body model through `smplx`."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.body.rigs.layouts import RIGS
from toolkit.dependencies import require_modules
from toolkit.errors import ToolkitError

KINDS = ("smpl", "smplh", "smplx")
SHAPE_COUNT = 32  # smplx uses 10 if the file has fewer than 300 components
_ARRAY_NAMES = ("v_template", "shapedirs", "posedirs", "J_regressor", "kintree_table", "weights", "f")


def check_body_model(kind: str, model_path: Path | None) -> None:
    """Raise ToolkitError unless the file is a model of this kind and the `smpl` extra is installed."""
    load_body_model(kind, model_path)


def load_body_model(kind: str, model_path: Path | None) -> Any:
    """Return the model as an `smplx.SMPL`, for any `kind`. Raises ToolkitError as `check_body_model` does.

    Its subclasses also require hand and face tables, which the SMPL-H downloads lack.
    """
    if kind not in KINDS:
        raise ToolkitError(f"unknown body model {kind!r}; expected one of {', '.join(KINDS)}")
    if model_path is None:
        raise ToolkitError(f"--body {kind} needs --body-model, the path of your licensed .npz or .pkl model file")
    path = Path(model_path)
    if not path.is_file():
        cause = "is a directory; name the model file in it" if path.is_dir() else "does not exist"
        raise ToolkitError(f"the body model {path} {cause}")
    if path.suffix.lower() not in (".npz", ".pkl"):
        raise ToolkitError(f"the body model {path} must be a .npz or .pkl file")
    require_modules("smplx", "torch", extra="smpl", feature=f"--body {kind}")

    try:
        model = _load_model_file(path)
    except ModuleNotFoundError as error:
        raise ToolkitError(
            f"the body model {path} holds {error.name} objects; convert it to .npz as docs/skeletons.md shows"
        ) from error
    except Exception as error:  # smplx checks nothing, so a wrong file can raise anything
        raise ToolkitError(f"{path} is not a readable SMPL-family model: {' '.join(str(error).split())}") from error

    parents = model.parents.tolist()
    actual_kind = next((name for name in KINDS if RIGS[name].parents.tolist() == parents), None)
    if actual_kind is None:
        raise ToolkitError(f"{path} is not a {kind} model: its {len(parents)} joints form another tree")
    if actual_kind != kind:
        raise ToolkitError(f"{path} is a {actual_kind} model, not {kind}: use --body {actual_kind}")
    _check_arrays(model, path)
    return model


def _load_model_file(path: Path) -> Any:
    import smplx
    from smplx.utils import Struct

    arrays = None
    if path.suffix.lower() == ".npz":  # read here because smplx would let the file unpickle
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            arrays = Struct(**{name: stored[name] for name in _ARRAY_NAMES})
    with contextlib.redirect_stdout(io.StringIO()):  # smplx prints a warning about the number of shape components
        return smplx.SMPL(str(path), data_struct=arrays, num_betas=SHAPE_COUNT)


def _check_arrays(model: Any, path: Path) -> None:
    vertex_count = len(model.v_template)
    joint_count = len(model.parents)
    shapes = {
        "v_template": (vertex_count, 3),
        "shapedirs": (vertex_count, 3, model.shapedirs.shape[-1]),
        "posedirs": (9 * (joint_count - 1), 3 * vertex_count),
        "J_regressor": (joint_count, vertex_count),
        "lbs_weights": (vertex_count, joint_count),
    }
    for name, shape in shapes.items():
        array = getattr(model, name)
        if array.shape != shape or not array.isfinite().all():
            raise ToolkitError(f"the body model {path} is damaged: {name} must be finite and of shape {list(shape)}")
    if (
        model.faces_tensor.shape[1:] != (3,)
        or not 0 <= model.faces_tensor.min() <= model.faces_tensor.max() < vertex_count
    ):
        raise ToolkitError(f"the body model {path} is damaged: its faces are not triangles over its vertices")
