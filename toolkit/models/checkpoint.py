"""Checkpoints: a directory with config.json and one safetensors file per network."""

import json
from pathlib import Path

import torch

from safeio import write_files_atomically
from toolkit.errors import ToolkitError
from toolkit.models.compact import CompactNetworks
from toolkit.models.config import CompactConfig, ModelConfig
from toolkit.models.files import CONFIG_FILE, FORMAT_VERSION, read_config, read_format_version
from toolkit.models.networks import AvatarNetworks
from toolkit.models.paper import PaperNetworks
from toolkit.models.tensor_files import check_tensors, read_tensors, write_tensors


def create_networks(config: ModelConfig) -> AvatarNetworks:
    """Return untrained networks of the config's architecture."""
    return CompactNetworks(config) if isinstance(config, CompactConfig) else PaperNetworks(config)


def save_checkpoint(networks: AvatarNetworks, directory: Path) -> None:
    """Write the weights in float16, replacing any checkpoint in `directory`. Raises safeio.OutputError."""
    with write_files_atomically(directory, last=CONFIG_FILE) as staging:
        for name, network in networks.named_children():
            weights = {key: value.half() for key, value in network.state_dict().items()}
            write_tensors(staging / f"{name}.safetensors", weights)
        values = {"format_version": FORMAT_VERSION} | networks.config.to_json()
        (staging / CONFIG_FILE).write_text(json.dumps(values, indent=2) + "\n", encoding="utf-8")


def load_checkpoint(directory: Path) -> AvatarNetworks:
    """Return the networks in float32 on the CPU, in evaluation mode.

    Raises:
        ToolkitError: A file is unreadable, or a tensor is missing, unused or of the wrong shape.
    """
    config = read_config(directory)
    try:
        with torch.device("meta"):  # random initialisation would take longer than reading
            networks = create_networks(config)
    except (ValueError, TypeError, LookupError) as error:
        raise ToolkitError(f"{directory / CONFIG_FILE} does not describe a valid network: {error}") from error
    for name, network in networks.named_children():
        path = directory / f"{name}.safetensors"
        weights = networks.migrate_weights(name, read_tensors(path), read_format_version(directory))
        check_tensors(network.state_dict(), weights, path)
        network.load_state_dict({key: value.float() for key, value in weights.items()}, assign=True)
    return networks.eval()
