"""The false alarms, the catches and the cost of the check in `mimo.detect`, and its speed
on a grid.

Usage: mimo_check.py alarms|mistakes|cost|shared [--links N] [--channels MEASURED.npz]
"""

import argparse
import time
from collections import Counter
from functools import partial
from unittest import mock

import numpy as np

from kdcs_lite import mimo
from kdcs_lite.errors import MisfitError
from kdcs_lite.mimo import detection
from kdcs_lite.mimo.constellations import BITS
from kdcs_lite.operators import gaussian_noise
from kdcs_lite.timing import best_seconds

SIZES = [(1, 1), (2, 2), (4, 1), (4, 2), (4, 4), (8, 4), (8, 8), (16, 16), (32, 8), (2, 4), (3, 6)]
ORDINARY_SNR = {"qpsk": 14, "16qam": 22, "64qam": 28}  # dB: about 1% of symbols wrong at 4x4


def transmit(H, modulation, V, rng, E=0.0):
    """Received vectors through H plus an error of variance E, for random bits."""
    count, rx, tx = H.shape
    x = mimo.Constellation(modulation).symbols(rng.integers(2, size=(count, tx, BITS[modulation])))
    kind = complex if np.iscomplexobj(H) else float
    true = H + E**0.5 * gaussian_noise(H.shape, rng, kind)
    return np.einsum("brt,bt->br", true, x) + V**0.5 * gaussian_noise((count, rx), rng, kind)


def refusal(*arguments):
    try:
        mimo.detect(*arguments)
    except MisfitError as error:
        return str(error)
    return None


def varied_link(rng):
    """The arguments of `detect` for a link that is stated rightly, to within 2 dB of its noise."""
    (rx, tx), modulation = SIZES[rng.integers(len(SIZES))], str(rng.choice([*BITS]))
    count, real = rng.choice([1, 3, 20, 200]), modulation == "bpsk" and rng.random() < 0.5
    scale = 10 ** rng.uniform(-4, 3) if rng.random() < 0.3 else 1
    H = scale * mimo.rayleigh(count, rx, tx, rng, real, rng.choice([0, 0, 0.5, 0.9]))
    H = np.broadcast_to(H[0], H.shape) if rng.random() < 0.2 else H
    V = scale**2 * tx * 10 ** (-rng.uniform(-15, 50) / 10) * (rng.random() > 0.15)
    E = scale**2 * 10 ** rng.uniform(-4, -0.5) * (rng.random() < 0.3)
    detector = str(rng.choice(["auto", "auto", "lmmse", "ep", "kbest", "zf" if rx >= tx else "ep"]))
    stated = V * 10 ** (rng.uniform(-0.2, 0.2) * (rng.random() < 0.3))
    return H, transmit(H, modulation, V, rng, E), modulation, stated, E, detector


def measured_links(path, rng):
    """Measured channels, known exactly or only from the packet before, up to a factor."""
    archive = np.load(path)
    for name in ("train", "test", "other"):
        H = mimo.measured_channels(archive[name])
        old, new = H[: -len(archive["subcarrier"])], H[len(archive["subcarrier"]) :]
        old = (
            old * (np.sum(old.conj() * new, (1, 2)) / np.sum(abs(old) ** 2, (1, 2)))[:, None, None]
        )
        for modulation, snr in (("qpsk", 5), ("qpsk", 30), ("16qam", 20), ("64qam", 40)):
            V = 4 * 10 ** (-snr / 10)
            y = transmit(new, modulation, V, rng)
            for detector in ("auto", "lmmse", "ep"):
                yield new, y, modulation, V, 0.0, detector
                yield old, y, modulation, V, np.mean(abs(new - old) ** 2), detector


def alarms(args, rng):
    links = (varied_link(rng) for _ in range(args.links))
    found = Counter()
    for H, y, *rest in measured_links(args.channels, rng) if args.channels else links:
        message = refusal(H, y, *rest)
        found[bool(message)] += 1
        if message:
            print(H.shape, *rest, message)
    print(f"false alarms: {found[True]} of {found.total()} links")


def mistaken(H, y, modulation, V, snr, rng):
    """For each mistake: words that name its cause, and the arguments with that mistake made."""
    other = str(rng.choice([name for name in ORDINARY_SNR if name != modulation]))
    odd = 1 / abs(mimo.Constellation(modulation).levels).min()
    cases = {
        "H conjugated": ("fit H conjugated", (H.conj(), y, modulation, V)),
        "y conjugated": ("fit H conjugated (or y", (H, y.conj(), modulation, V)),
        "unscaled symbols": ("unscaled", (H, transmit(odd * H, modulation, V, rng), modulation, V)),
        "y in other units": ("multiply H", (H, 100 * y, modulation, 1e4 * V)),
        "noise as a deviation": ("standard deviation", (H, y, modulation, V**0.5)),
        "noise as an SNR in dB": ("in dB", (H, y, modulation, snr)),
        "vectors one place late": ("misaligned", (H, np.roll(y, 1, axis=0), modulation, V)),
        "vectors shuffled": ("same order", (H, rng.permutation(y), modulation, V)),
    }
    denser = "a denser" if BITS[other] > BITS[modulation] else "a sparser"
    cases[f"{denser} modulation stated"] = f"fit {modulation}", (H, y, other, V)
    if H.shape[1] == H.shape[2]:
        cases["H transposed"] = "transposed:", (H.mT, y, modulation, V)
        cases["H transposed and conjugated"] = "transposed and", (H.mT.conj(), y, modulation, V)
    return cases


def mistakes(args, rng):
    tried, caught, named = Counter(), Counter(), Counter()
    for _ in range(args.links):
        rx, tx = [(2, 2), (4, 4), (4, 4), (4, 2), (8, 4), (8, 8)][rng.integers(6)]
        modulation = str(rng.choice([*ORDINARY_SNR]))
        snr = ORDINARY_SNR[modulation] + rng.uniform(0, 10)
        H, V = mimo.rayleigh(rng.choice([40, 200]), rx, tx, rng), tx * 10 ** (-snr / 10)
        detector = str(rng.choice(["auto", "auto", "lmmse", "ep"]))
        y = transmit(H, modulation, V, rng)
        for name, (words, arguments) in mistaken(H, y, modulation, V, snr, rng).items():
            message = refusal(*arguments, 0, detector) or ""
            tried[name] += 1
            caught[name] += bool(message)
            named[name] += words in message
            if args.verbose and words not in message:
                print(name, H.shape, modulation, arguments[2], f"{snr:.0f} dB", detector, message)
    for name in sorted(tried):
        print(f"{name:32}{tried[name]:5} tried{caught[name]:5} caught{named[name]:5} named")
    print(f"caught with the right cause: {named.total() / tried.total():.1%} of {tried.total()}")


def cost(_, rng):
    """The time inside the check, as a share of all that `detect` takes."""
    spent = []

    def timed(function):
        def run(*arguments):
            start = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - start)
            return result

        return mock.patch.object(detection, function.__name__, run)

    for size, modulation, snr in ((4, "qpsk", 14), (4, "16qam", 22), (16, "16qam", 22)):
        for count in (1, 1000, 20_000 // size):
            H, V = mimo.rayleigh(count, size, size, rng), size * 10 ** (-snr / 10)
            y, shares = transmit(H, modulation, V, rng), []
            for detector in ("auto", "ep", "lmmse"):
                mimo.detect(H, y, modulation, V, detector=detector)
                spent.clear()
                with timed(detection.check_detections):
                    start = time.process_time()
                    while (total := time.process_time() - start) < 0.3:
                        mimo.detect(H, y, modulation, V, detector=detector)
                shares.append(f"{detector} {sum(spent) / total:.1%}")
            print(f"{size}x{size} {modulation}, {count} vector(s):", ", ".join(shares))


def shared(_, rng):
    """LMMSE on a 273 x 12 x 14 grid at 4x4, with each channel given once and given 14 times."""
    for modulation, snr in ORDINARY_SNR.items():
        H, V = mimo.rayleigh(273 * 12, 4, 4, rng).reshape(273, 12, 1, 4, 4), 4 * 10 ** (-snr / 10)
        each = H.repeat(14, axis=2)
        y = (
            transmit(each.reshape(-1, 4, 4), modulation, V, rng)
            .astype("c8")
            .reshape(273, 12, 14, 4)
        )
        calls = (partial(mimo.detect, h, y, modulation, V, 0.0, "lmmse") for h in (H, each))
        once, apart = (best_seconds(call, 0.3) for call in calls)
        print(f"{modulation}: {1e3 * once:.1f} ms shared, {1e3 * apart:.1f} ms apart")


if __name__ == "__main__":
    studies = {"alarms": alarms, "mistakes": mistakes, "cost": cost, "shared": shared}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--links", type=int, help="default: 1,000 for alarms, 60 for mistakes")
    parser.add_argument("--channels", help="UbiLocate's channels.npz, in place of simulated links")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each miss")
    args = parser.parse_args()
    args.links = args.links or (60 if args.study == "mistakes" else 1000)
    studies[args.study](args, np.random.default_rng(args.seed))
