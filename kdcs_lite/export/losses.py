"""What rounding a model's weights costs."""

import numpy as np
from numpy.typing import ArrayLike

from .. import mimo, spc
from .rounding import rounded

VECTORS = 20_000


def camera_loss(
    model: spc.Model, bits: int, images: ArrayLike, readings: ArrayLike | None = None
) -> str:
    """The PSNR before and after, on these readings or on ones that the model's camera simulates."""
    y = model.camera.read(images) if readings is None else readings
    before, after = (
        spc.score(images, m.reconstruct(y)).psnr for m in (model, rounded(model, bits))
    )
    return f"PSNR: {after:.2f} dB with {bits}-bit weights, and {before:.2f} dB unrounded"


def detector_loss(model: mimo.Model, bits: int) -> str:
    """The bit error rate before and after, on its training link at the middle of its SNRs."""
    link = mimo.Link.described(model.link)
    snr = float(np.mean(model.training.get("snr_db", 10)))
    both = {"before": model, "after": rounded(model, bits)}
    before, after, _ = mimo.error_rates(link, both, [snr], errors=1000, most_vectors=VECTORS)
    return (
        f"bit error rate at {snr:g} dB ({mimo.link.CONVENTIONS[link.convention]}): "
        f"{after.ber:.3e} with {bits}-bit weights, and {before.ber:.3e} unrounded"
    )
