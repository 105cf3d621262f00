"""Studies: lists of seeded jobs that run here or on a cluster, and their reports."""

from .designs import design_study
from .jobs import Job, load_arrays, save_arrays
from .runner import run
from .summaries import Study

__all__ = ["Job", "Study", "design_study", "load_arrays", "run", "save_arrays"]
