"""Stage 2: the body's shape and pose, and the camera."""

from toolkit.pipeline.fit.completion import complete_lower_body
from toolkit.pipeline.fit.extra_photos import fit_photos
from toolkit.pipeline.fit.orientation import orient_back_view, orient_front_view
from toolkit.pipeline.fit.solve import BodyFit, fit_body

__all__ = ["BodyFit", "complete_lower_body", "fit_body", "fit_photos", "orient_back_view", "orient_front_view"]
