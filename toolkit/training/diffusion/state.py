"""The state from which a run resumes, in one safetensors file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

from safeio import write_atomically
from toolkit.errors import ToolkitError
from toolkit.models.tensor_files import check_tensors, read_tensors, write_tensors


@dataclass(frozen=True)
class TrainingState:
    path: Path
    settings: dict[str, int]  # a resumed run must have the same
    models: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    scaler: torch.amp.GradScaler

    def save(self, step: int) -> None:
        tensors = {f"model.{name}": value for name, value in self.models.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}.{index}.{name}": value for name, value in slots.items()}
        metadata = {"step": step, "run": self.settings, "scaler": self.scaler.state_dict()}
        with write_atomically(self.path) as staged_path:
            write_tensors(staged_path, tensors, {key: json.dumps(value) for key, value in metadata.items()})

    def load(self) -> int:
        """Restore the state if there is one, and return the number of completed steps."""
        if not self.path.exists():
            return 0
        tensors = read_tensors(self.path)
        with safe_open(self.path, "pt") as file:
            metadata = {key: json.loads(value) for key, value in file.metadata().items()}
        for name, value in metadata["run"].items():
            if self.settings[name] != value:
                raise ToolkitError(
                    f"--{name} is {self.settings[name]}, but {self.path} is from a run with {value}: use another --out"
                )
        weights = _select_by_prefix(tensors, "model.")
        check_tensors(self.models.state_dict(), weights, self.path)
        self.models.load_state_dict(weights)
        for number, optimiser in enumerate(self.optimisers):
            parameters = optimiser.param_groups[0]["params"]
            state: dict[int, dict[str, Tensor]] = {}
            for name, value in _select_by_prefix(tensors, f"optimiser{number}.").items():
                index, slot = name.split(".")
                if value.ndim:  # use the parameter's memory format, or sums would be taken in another order
                    value = torch.empty_like(parameters[int(index)]).copy_(value)
                state.setdefault(int(index), {})[slot] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        if metadata.get("scaler"):
            self.scaler.load_state_dict(metadata["scaler"])
        return metadata["step"]


def _select_by_prefix(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
