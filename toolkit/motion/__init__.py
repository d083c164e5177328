"""Motion files and built-in cycles, retargeted onto an avatar."""

from toolkit.motion.library import BUILTIN_MOTIONS, DEFAULT_MOTIONS, add_motions, read_motions
from toolkit.motion.motion import Motion

__all__ = ["BUILTIN_MOTIONS", "DEFAULT_MOTIONS", "Motion", "add_motions", "read_motions"]
