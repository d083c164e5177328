"""Locates a checkpoint and reads its config, without importing torch."""

import json
import os
import re
from functools import cache
from pathlib import Path

from safeio import hash_files
from toolkit.dependencies import require_modules
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.models.config import ModelConfig

FORMAT_VERSION = 3
CONFIG_FILE = "config.json"
COMPACT_DIRECTORY = Path(__file__).with_name("weights")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")


def find_model(name: str | Path) -> Path:
    """Return the checkpoint directory for `compact`, a path, or a Hugging Face name `owner/model[@revision]`.

    A process resolves each Hub name once, so its weights do not change between builds.

    Raises:
        ToolkitError: `name` is none of these, or the download failed.
    """
    if name == "compact":
        return COMPACT_DIRECTORY
    if _is_hub_name(name):
        return _download_snapshot(str(name))
    if not Path(name).is_dir():
        raise ToolkitError(f"--model {name} is not a directory, `compact` or a Hub name such as owner/model")
    return Path(name)


def pin_model(name: str | Path) -> str | Path:
    """Return a Hub name as `owner/model@commit`, which gives the same weights in any process, or else `name`.

    Raises:
        ToolkitError: The download failed.
    """
    return f"{str(name).partition('@')[0]}@{find_model(name).name}" if _is_hub_name(name) else name


def _is_hub_name(name: str | Path) -> bool:
    """A name whose first component exists is taken for a local path, so that a typo is not sent to the Hub."""
    return isinstance(name, str) and bool(_HUB_NAME.fullmatch(name)) and not Path(name.partition("/")[0]).is_dir()


@cache
def _download_snapshot(name: str) -> Path:
    """Return the snapshot's directory in the Hub's cache, which is named after its commit."""
    require_modules("huggingface_hub", extra="standard", feature=f"--model {name}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    try:
        return Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=[CONFIG_FILE, "*.safetensors"])
        )
    except Exception as error:  # the Hub client, its HTTP client and its storage client share no narrower base class
        cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        raise ToolkitError(
            f"--model {name} is not a directory, and the Hugging Face Hub download failed: {cause}"
        ) from error


def read_config(directory: Path) -> ModelConfig:
    """Return the checkpoint's config. Raises ToolkitError if it is unreadable, invalid or of a later version."""
    path = directory / CONFIG_FILE
    try:
        values = json.loads(path.read_bytes())
        if (version := values.pop("format_version", None)) not in range(1, FORMAT_VERSION + 1):
            raise ToolkitError(f"{path} has format version {version}; expected 1 to {FORMAT_VERSION}")
        return ModelConfig.from_json(values)
    except OSError as error:
        raise ToolkitError(f"cannot read the model's {path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ToolkitError(f"{path} is not a valid model config: {error!r}") from error


def read_format_version(directory: Path) -> int:
    """Return the version of a checkpoint that `read_config` has accepted."""
    return json.loads((directory / CONFIG_FILE).read_bytes())["format_version"]


def hash_checkpoint(directory: Path) -> str:
    """Return a digest of the config and the weights. Batch directories store it."""
    with convert_os_errors():
        return hash_files([directory / CONFIG_FILE, *sorted(directory.glob("*.safetensors"))])[:16]
