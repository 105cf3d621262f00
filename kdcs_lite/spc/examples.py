"""A camera as a source of training examples."""

from dataclasses import dataclass

import numpy as np

from ..unrolled import Source
from ..unrolled.sources import Arrays, Split
from .camera import Camera


@dataclass(frozen=True)
class Examples(Source):
    """Images with their readings "y" (count, channels, m), on the default scale.

    Attributes
    ----------
    x : ndarray, (count, channels, n)
        The images, as signals.
    y : ndarray, (count, channels, m), or None
        Their recorded readings. Without them, `camera` simulates new ones at every step.
    camera : Camera
    split : Split
        Which images are for training.
    shift : int
        The most pixels by which a training image is moved at random, if its readings are simulated.
    """

    x: np.ndarray
    y: np.ndarray | None
    camera: Camera
    split: Split
    shift: int = 0

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The images "x" for one step, and their indices "items"."""
        truth = self.chosen(self.split.batch(count, step))
        if self.shift and self.y is None:
            size, moves = self.camera.size, rng.integers(-self.shift, self.shift + 1, (count, 2))
            moved = [
                x.take(range(i, i + size[0]), 1, mode="clip").take(
                    range(j, j + size[1]), 2, mode="clip"
                )
                for x, (i, j) in zip(truth["x"].reshape(count, -1, *size), moves, strict=True)
            ]
            truth["x"] = np.reshape(moved, truth["x"].shape)
        return truth

    def held_out(self, rng: np.random.Generator) -> Arrays:
        """Images that `draw` never gives."""
        return self.chosen(self.split.held)

    def chosen(self, items: np.ndarray) -> Arrays:
        """The truth for the images with these indices."""
        return {"x": self.x[items], "items": items}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """Those images' readings "y"."""
        if self.y is None:
            return {"y": self.camera.sense(truth["x"], rng)}
        return {"y": self.y[truth["items"]]}
