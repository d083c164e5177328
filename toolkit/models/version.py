"""The version that a batch compares to find stale avatars. Importing this module does not import the pipeline."""

from importlib.metadata import version

from toolkit.models.files import find_model, hash_checkpoint
from toolkit.options import BuildOptions


def get_model_version(options: BuildOptions) -> str:
    """Return a string that changes with the toolkit's version and with the weights that `options` select."""
    weights = f"+{hash_checkpoint(find_model(options.model))}" if options.quality == "standard" else ""
    return version("avatar-toolkit") + weights
