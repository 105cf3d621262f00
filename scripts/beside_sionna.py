"""The detectors beside Sionna's, on the same draws: soft bits, coded block errors and speed.

    beside_sionna.py soft|coded|speed [--links 4x4:16qam ...]

It needs the `sionna` extra. Channels are Rayleigh, new for each vector, and the SNR is per receive
antenna. The code is Sionna's 5G LDPC code of 1,152 bits, with 20 iterations.
"""

import argparse
import time

import numpy as np
import torch
from sionna.phy import config
from sionna.phy import mimo as theirs
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from soft_bit_reliability import sure_errors

from kdcs_lite import mimo, set_threads
from kdcs_lite.mimo.soft_bits import information

LENGTH, K = 1152, 64
# For each link, two SNRs in dB at which the best detectors lose some blocks at rate ½.
LINKS = {
    "2x2:256qam": (20, 21),
    "4x4:16qam": (11, 12),
    "4x4:64qam": (16.5, 17.5),
    "8x8:64qam": (17.5, 18.5),
    "16x16:16qam": (11.5, 12.5),
    "16x16:64qam": (18, 19),
}


def parsed(link):
    size, modulation = link.split(":")
    return int(size.split("x")[0]), mimo.Constellation(modulation)


def transmit(bits, size, constellation, snr, rng):
    x, V = constellation.modulate(bits).reshape(-1, size), size * 10 ** (-snr / 10)
    H, noise = mimo.rayleigh(len(x), size, size, rng), mimo.rayleigh(len(x), size, 1, rng)
    return H, (H @ x[..., None] + V**0.5 * noise)[..., 0].astype(np.complex64), V


def detectors(size, constellation):
    """By (side, name): functions from H, y and the noise variance to soft bits."""
    width = constellation.bits_per_symbol
    qam = {"constellation_type": "qam", "num_bits_per_symbol": width}
    peers = {
        "lmmse": theirs.LinearDetector("lmmse", "bit", "app", **qam),
        "ep": theirs.EPDetector("bit", width),
        "kbest": theirs.KBestDetector("bit", size, min(K, 2 ** (width * size)), **qam),
        "kbest, real": theirs.KBestDetector("bit", size, K, use_real_rep=True, **qam),
    }
    if size * width <= 16:
        peers["ml"] = theirs.MaximumLikelihoodDetector("bit", "app", size, **qam)

    def ours(name):
        options = {"detector": name, "k": K if name == "kbest" else None}
        return lambda H, y, V: mimo.detect(H, y, constellation, V, **options).llr

    def peer(name):
        at_once = {"ml": max(2**20 >> (size * width), 1), "kbest": 64}.get(name, 1024)

        def run(H, y, V):
            S = (V * torch.eye(size, dtype=torch.complex64)).expand(len(y), size, size)
            pieces = (torch.as_tensor(array).split(at_once) for array in (y, H, S))
            with torch.inference_mode():
                return torch.cat([peers[name](*p) for p in zip(*pieces, strict=True)]).numpy()

        return run

    names = ["auto", *(name for name in peers if name in mimo.DETECTORS)]
    return {("ours", n): ours(n) for n in names} | {("Sionna", n): peer(n) for n in peers}


def chosen(args, link):
    found = detectors(*parsed(link)).items()
    return {key: f for key, f in found if not args.only or " ".join(key) in args.only}


def soft(args, link, rng):
    (size, constellation), count = parsed(link), args.blocks * LENGTH
    for snr in args.snr or (LINKS[link][1], LINKS[link][1] + 6):
        bits = rng.integers(2, size=count)
        received = transmit(bits, size, constellation, snr, rng)
        for key, detect in chosen(args, link).items():
            llr = detect(*received).ravel()
            errors, predicted = sure_errors(llr, bits)
            told = information(llr, bits).mean()
            print(link, snr, *key, f"{told:.4f}; {errors} sure errors, {predicted:.0f} predicted")


def coded(args, link, rng):
    (size, constellation), encoder = parsed(link), LDPC5GEncoder(int(args.rate * LENGTH), LENGTH)
    decoder = LDPC5GDecoder(encoder, num_iter=20)
    for snr in args.snr or LINKS[link]:
        message = torch.as_tensor(rng.integers(2, size=(args.blocks, encoder.k))).float()
        order = rng.permutation(LENGTH)  # the interleaver
        received = transmit(encoder(message).numpy()[:, order], size, constellation, snr, rng)
        for key, detect in chosen(args, link).items():
            llr = detect(*received).reshape(args.blocks, LENGTH)[:, np.argsort(order)]
            with torch.inference_mode():
                decoded = torch.cat([decoder(p) for p in torch.as_tensor(llr).float().split(50)])
            print(link, snr, *key, f"{(decoded != message).any(1).float().mean():.3f}", flush=True)


def speed(args, link, rng):
    """µs for each vector: the best of several runs, with our check of the fit included."""
    size, constellation = parsed(link)
    bits = rng.integers(2, size=32_768 * constellation.bits_per_symbol)
    H, y, V = transmit(bits, size, constellation, LINKS[link][1], rng)
    for key, detect in chosen(args, link).items():
        count = len(y) // {"lmmse": 1, "ep": 1, "ml": 128}.get(key[1], 16)
        times = []
        while len(times) < 3 or sum(times[1:]) < 0.3:
            start = time.perf_counter()
            detect(H[:count], y[:count], V)
            times.append(time.perf_counter() - start)
        print(link, *key, f"{min(times) / count * 1e6:.3g}", flush=True)


if __name__ == "__main__":
    studies = {"soft": soft, "coded": coded, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=LINKS)
    parser.add_argument("--only", nargs="+", metavar="DETECTOR", help="such as 'ours auto'")
    parser.add_argument("--snr", nargs="+", type=float, help="in dB, in place of the links' own")
    parser.add_argument("--rate", type=float, default=0.5)
    parser.add_argument("--blocks", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    config.device = "cpu"
    torch.set_num_threads(args.threads)
    set_threads(args.threads)
    for link in args.links:
        studies[args.study](args, link, np.random.default_rng(0))
