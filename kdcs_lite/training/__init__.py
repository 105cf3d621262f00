"""One training loop for any loss, and the distillation losses for any unrolled network."""

from .batches import shuffled
from .distillation import Distillation, Stage, distillation_loss
from .loop import Result, Settings, take_step, train
from .pieces import batch_gradient

__all__ = [
    "Distillation",
    "Result",
    "Settings",
    "Stage",
    "batch_gradient",
    "distillation_loss",
    "shuffled",
    "take_step",
    "train",
]
