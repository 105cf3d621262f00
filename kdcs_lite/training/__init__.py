"""One training loop for any loss, and the distillation losses for any unrolled network."""

from .batches import shuffled
from .distillation import Distillation, Stage, distillation_loss
from .loop import Result, Settings, batch_gradient, take_step, train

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
