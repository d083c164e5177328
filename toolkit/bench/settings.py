"""What every section of the benchmark receives."""

from dataclasses import dataclass
from pathlib import Path

from toolkit.bench.processes import TOOLKIT, Command, run_command
from toolkit.errors import ToolkitError


@dataclass(frozen=True)
class Baseline:
    """Another version of the toolkit, in an environment of its own."""

    python: Command  # isolated, so that neither PYTHONPATH nor the working directory supplies the toolkit
    version: str

    @classmethod
    def from_interpreter(cls, path: Path) -> "Baseline":
        """Raises ToolkitError unless `path` is a Python interpreter that has the toolkit."""
        python = path.absolute(), "-I"
        script = "import importlib.metadata as m, sys; print(m.version('avatar-toolkit'), file=sys.stderr)"
        try:
            return cls(python, run_command((*python, "-c", script)).last_line)
        except (OSError, ToolkitError) as error:
            raise ToolkitError(f"--baseline {path} is not a Python interpreter with the toolkit installed") from error

    @property
    def toolkit(self) -> Command:
        return *self.python, "-m", "toolkit"


@dataclass(frozen=True)
class Settings:
    directory: Path  # temporary, and shared by the sections
    repeats: int
    baseline: Baseline | None = None

    def ensure_example_avatar(self) -> Path:
        """Return the example's glb. Building it also fills the caches."""
        if not (avatar := self.directory / "example" / "avatar.glb").exists():
            run_command((*TOOLKIT, "build-avatar", "--example", "--out", avatar.parent))
        return avatar
