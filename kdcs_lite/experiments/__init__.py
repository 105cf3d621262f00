"""Studies: lists of seeded jobs that run here or on a cluster, and their reports."""

from .calibrations import calibration_study
from .cameras import camera_study
from .designs import design_study
from .detectors import detector_study
from .jobs import Job, load_arrays, save_arrays
from .runner import run
from .summaries import Study

__all__ = [
    "Job",
    "Study",
    "calibration_study",
    "camera_study",
    "design_study",
    "detector_study",
    "load_arrays",
    "run",
    "save_arrays",
]
