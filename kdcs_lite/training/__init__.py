"""One training loop for any loss, and the distillation losses for any unrolled network."""

from .batches import shuffled
from .distillation import SOFT_TARGETS, Distillation, Stage, distillation_loss
from .loop import Result, Settings, train
from .pieces import batch_gradient
from .recipes import varied

__all__ = [
    "SOFT_TARGETS",
    "Distillation",
    "Result",
    "Settings",
    "Stage",
    "batch_gradient",
    "distillation_loss",
    "shuffled",
    "train",
    "varied",
]
