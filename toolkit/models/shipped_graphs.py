"""Runs a checkpoint of the compact preset on the CPU without torch, on the ONNX graphs in this package.

The graphs declare their weights as external data, which is supplied from the checkpoint's files.
"""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from exporters.threads import get_thread_count
from safeio import hash_json
from toolkit.errors import ToolkitError
from toolkit.models.config import ModelConfig
from toolkit.models.model import Model
from trt.sessions import CPU_PROVIDER, create_session

GRAPH_DIRECTORY = Path(__file__).with_name("graphs")
WEIGHT_PREFIX = "module."  # of a tensor's name in a graph


def get_graph_name(config: ModelConfig, network: str) -> str:
    """Return a file name that depends only on the architecture."""
    architecture = {key: value for key, value in config.to_json().items() if key not in ("sampling", "trained_steps")}
    return f"{network}-{hash_json(architecture)[:12]}.onnx"


def load_graph_model(directory: Path, config: ModelConfig) -> Model:
    """Return a model of NumPy arrays. Raises ToolkitError if the weights are unreadable or do not match."""
    unet, generator = (
        GraphRunner(GRAPH_DIRECTORY / get_graph_name(config, name), directory / f"{name}.safetensors")
        for name in ("unet", "generator")
    )
    return Model(config, unet, generator, backend="onnxruntime float32")


class GraphRunner:
    """One network in ONNX Runtime. Thread-safe."""

    def __init__(self, graph_path: Path, weights_path: Path) -> None:
        import onnxruntime

        try:
            weights = {WEIGHT_PREFIX + key: value.astype(np.float32) for key, value in load_file(weights_path).items()}
        except (OSError, SafetensorError, TypeError) as error:
            raise ToolkitError(f"cannot read the weights {weights_path}: {error}") from error
        self._weights = {key: onnxruntime.OrtValue.ortvalue_from_numpy(value) for key, value in weights.items()}
        try:
            self._session = create_session(graph_path, {CPU_PROVIDER: {}}, get_thread_count(), self._weights)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            cause = " ".join(str(error).split())
            raise ToolkitError(f"the tensors in {weights_path} do not match the network: {cause}") from error

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        """Run one item of the batch at a time, which stays in the CPU's caches."""
        items = ({f"input{n}": array[index, None] for n, array in enumerate(inputs)} for index in range(len(inputs[0])))
        return np.concatenate([self._session.run(None, feeds)[0] for feeds in items])
