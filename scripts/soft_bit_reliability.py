"""How often a bit is wrong, against how often its soft value says that it will be.

Usage: soft_bit_reliability.py CHANNELS PICTURE, for measured channels such as channels.npz:other
"""

import sys

import numpy as np
from scipy.special import expit

from kdcs_lite import files, mimo, plots

EDGES = np.geomspace(1e-3, 0.5, 9)

if __name__ == "__main__":
    channels, rng = mimo.measured_channels(files.read_array(sys.argv[1])), np.random.default_rng(0)
    link = mimo.Link(*channels.shape[:0:-1], "16qam", "receive", measured=channels, sigma=0.05)
    H, digits = link.draw(10_000, rng)
    problem, constellation = link.receive(H, digits, 22, rng), link.constellation
    figure = plots.Figure((5.5, 5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="predicted chance of a bit error")
    axes.set_ylabel("observed")
    axes.set_title(f"{link}\n22 dB SNR per receive antenna", fontsize=9)
    axes.plot(EDGES, EDGES, "k--")
    for name, style in (("auto", "o-"), ("kbest", "x:"), ("ep", "s-")):
        llr = constellation.llr(mimo.DETECTORS[name](problem, constellation).log_posterior)
        predicted, wrong = expit(-abs(llr)), (llr > 0) != constellation.bits(digits)
        counts, expected, observed = (
            np.histogram(predicted, EDGES, weights=w)[0] for w in (None, predicted, 1.0 * wrong)
        )
        enough = expected >= 10  # Fewer errors say little.
        axes.plot((expected / counts)[enough], (observed / counts)[enough], style, label=name)
        print(f"{name}: {wrong.sum()} bit errors, {predicted.sum():.0f} predicted")
    axes.legend()
    plots.save_figure(figure, sys.argv[2])
