"""How much the detectors' soft bits tell, and whether sure ones are wrong as rarely as they say.

soft_bit_reliability.py grid [--entries N] [--verbose]
soft_bit_reliability.py picture CHANNELS PICTURE      for measured ones, as channels.npz:other
"""

import argparse
import itertools

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from kdcs_lite import files, mimo, plots
from kdcs_lite.mimo.soft_bits import information

EDGES = np.geomspace(1e-3, 0.5, 9)
SURE = 5.0  # the |llr| from which a bit counts as sure
CODED_SNR = {"qpsk": 4, "8psk": 9, "16qam": 12, "64qam": 18, "256qam": 24}  # dB, for rate ½
LINKS = {  # Link's settings, the receivers for each transmitter, and the dB that the link costs
    "Rayleigh": ({}, 1, 0),
    "correlation 0.7": ({"correlation": 0.7}, 1, 5),
    "twice the receivers, pilots": ({"pilots": 32}, 2, -3),
}


def soft_bits(link, snr, count, names, rng):
    H, indices = link.draw(count, rng)
    problem, constellation = link.receive(H, indices, snr, rng), link.constellation
    decisions = {name: mimo.DETECTORS[name](problem, constellation) for name in names}
    llrs = {name: constellation.llr(d.log_posterior) for name, d in decisions.items()}
    return llrs, constellation.bits(indices)


def rescaled(llr, bits):
    """The information after the best factor on all soft bits."""
    doubtful = np.where(bits, llr, -llr) < 200
    llr, bits = llr[doubtful], bits[doubtful]
    best = minimize_scalar(
        lambda t: np.sum(1 - information(np.exp(t) * llr, bits)),
        bounds=(-4, 0.5),
        options={"xatol": 0.03},
    )
    return 1 - best.fun / doubtful.size


def sure_errors(llr, bits):
    """The errors among sure bits, and how many they predict."""
    sure = abs(llr) > SURE
    return np.sum((llr > 0)[sure] != bits[sure]), expit(-abs(llr[sure])).sum()


def grid(args, rng):
    names, cells = ("auto", "kbest", "ep", "lmmse", "zf"), []
    sizes, steps = (2, 4, 8, 16, 32), (0, 4, 10)
    for tx, modulation, kind, step in itertools.product(sizes, CODED_SNR, LINKS, steps):
        settings, receivers, cost = LINKS[kind]
        link = mimo.Link(tx, receivers * tx, modulation, "receive", **settings)
        snr = CODED_SNR[modulation] + cost + step
        exact = ("ml",) * (tx * link.constellation.bits_per_symbol <= 16)
        llrs, bits = soft_bits(link, snr, args.entries // tx, names + exact, rng)
        told = [information(llrs[name], bits).mean() for name in names]
        best = max(rescaled(llrs[name], bits) for name in names[:3] + exact)
        errors = np.array([sure_errors(llrs[name], bits) for name in names])
        cells.append((tx, told, best - told[0], errors))
        if args.verbose:
            figures = (f"{i:.4f} {e:.0f}/{p:.0f}" for i, (e, p) in zip(told, errors, strict=True))
            print(f"{link}, {snr} dB: short by {best - told[0]:.4f}", *figures, sep=" | ")
    print(
        "| Transmitters |",
        " | ".join(f"`{name}`" for name in names),
        "| `auto` short of the best |",
    )
    for tx in sizes:
        _, told, short, _ = zip(*(cell for cell in cells if cell[0] == tx), strict=True)
        means = " | ".join(f"{value:.4f}" for value in np.mean(told, axis=0))
        print(f"| {tx} | {means} | {max(short):.4f} |")
    observed, predicted = np.array([cell[3] for cell in cells]).transpose(2, 1, 0)
    for name, seen, said in zip(names, observed, predicted, strict=True):
        worst = np.max((seen / np.maximum(said, 10))[said >= 10])
        print(
            f"{name}: {seen.sum():.0f} errors among sure bits, {said.sum():.0f} predicted; at "
            f"worst {worst:.2f} times, on the {np.sum(said >= 10)} links that predict 10 or more"
        )


def picture(args, rng):
    channels = mimo.measured_channels(files.read_array(args.channels))
    link = mimo.Link(*channels.shape[:0:-1], "16qam", "receive", measured=channels, sigma=0.05)
    llrs, bits = soft_bits(link, 22, 10_000, ("auto", "kbest", "ep"), rng)
    figure = plots.Figure((5.5, 5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="predicted chance of a bit error")
    axes.set_ylabel("observed")
    axes.set_title(f"{link}\n22 dB SNR per receive antenna", fontsize=9)
    axes.plot(EDGES, EDGES, "k--")
    for (name, llr), style in zip(llrs.items(), ("o-", "x:", "s-"), strict=True):
        predicted, wrong = expit(-abs(llr)), (llr > 0) != bits
        counts, expected, observed = (
            np.histogram(predicted, EDGES, weights=w)[0] for w in (None, predicted, 1.0 * wrong)
        )
        enough = expected >= 10  # Fewer errors say little.
        axes.plot((expected / counts)[enough], (observed / counts)[enough], style, label=name)
        print(f"{name}: {wrong.sum()} bit errors, {predicted.sum():.0f} predicted")
    axes.legend()
    plots.save_figure(figure, args.picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("grid", "picture"))
    parser.add_argument("channels", nargs="?")
    parser.add_argument("picture", nargs="?")
    parser.add_argument("--entries", type=int, default=24_000, help="symbols on each link")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each link")
    args = parser.parse_args()
    {"grid": grid, "picture": picture}[args.study](args, np.random.default_rng(args.seed))
