"""Reads and checks the `--back` and `--side` photos, and fits them together with the front photo."""

from collections.abc import Sequence
from pathlib import Path

from toolkit.errors import ToolkitError
from toolkit.pipeline.fit.multi_view import fit_views
from toolkit.pipeline.fit.orientation import check_side_view, orient_back_view
from toolkit.pipeline.fit.same_person import check_same_person
from toolkit.pipeline.fit.scores import check_scores
from toolkit.pipeline.fit.solve import BodyFit, FitProblem
from toolkit.pipeline.preprocess import JointEstimate, Observation, preprocess_photo


def fit_photos(
    front: Observation, sides: Sequence[Path], back: Path | None, estimate: JointEstimate | None = None
) -> list[tuple[Observation, BodyFit]]:
    """Return the observation and the fit of the front photo, of each of `sides`, then of `back`.

    `estimate` replaces the front photo's predicted joints. Raises ToolkitError, naming the photo and the cause.
    """
    problems = [FitProblem.from_observation(front, estimate)]
    solutions = [problems[0].solve_parameters()]
    front_fit = problems[0].build_fit(solutions[0])
    check_scores(**front_fit.scores)
    for option, path in [*(("--side", side) for side in sides), *([("--back", back)] if back else [])]:
        try:
            problem = FitProblem.from_observation(_read_extra_photo(path, front, is_back=option == "--back"))
            solutions.append(problem.solve_parameters())
            fit = problem.build_fit(solutions[-1])
            check_scores(**fit.scores)
            if option == "--back" and fit.joint_to_world[0, 2, 2] > 0:
                raise ToolkitError("the pose could not be read as one from behind: use another photo")
        except ToolkitError as error:
            raise ToolkitError(f"in the {option} photo {path.name}, {error}") from error
        problems.append(problem)
    fits = fit_views(problems, solutions) if len(problems) > 1 else [front_fit]
    return [(problem.observation, fit) for problem, fit in zip(problems, fits, strict=True)]


def _read_extra_photo(path: Path, front: Observation, *, is_back: bool) -> Observation:
    observation = preprocess_photo(path, allow_partial=True)
    if observation.is_partial:
        raise ToolkitError("the legs are cut off: it must show the whole person, from head to feet")
    if is_back:
        observation = orient_back_view(observation)
    else:
        check_side_view(observation)
    check_same_person(front, observation)
    return observation
