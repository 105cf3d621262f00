"""Bit errors of an impaired radio after calibration, over those of an ideal one.

    python scripts/radio_quality.py [--channels channels.npz] [ROW ...]

Both radios meet the same channels, symbols and noise variance. The columns are no calibration, the
true impairments, 100 known vectors and 500 unknown ones. After the last two come the errors among
bits with |llr| > 5, over the number that those soft bits predict.
"""

import argparse
import time

import numpy as np
from scipy.special import expit

from kdcs_lite import mimo

RADIOS = {
    "ideal": {"gain_db": 0, "phase_deg": 0, "iq_db": 0, "iq_deg": 0},
    "usual": {},
    "strong": {"gain_db": 2, "phase_deg": 15, "iq_db": 2, "iq_deg": 10, "noise_before": True},
    "coupled": {"coupling_db": -20},
}
ROWS = [  # tx, rx, modulation, SNR in dB, the correlation or a measured set, radio
    (2, 2, "bpsk", 6, 0, "usual"),
    (2, 2, "16qam", 24, 0, "strong"),
    (4, 4, "16qam", 21, 0, "ideal"),
    (4, 4, "256qam", 35, 0, "usual"),
    (4, 4, "64qam", 31, 0.7, "strong"),
    (4, 4, "16qam", 21, 0, "coupled"),
    (6, 4, "qpsk", 17, 0, "usual"),
    (4, 16, "64qam", 15, 0, "usual"),
    (8, 8, "64qam", 25, 0, "strong"),
    (16, 16, "16qam", 18, 0, "usual"),
    (32, 32, "256qam", 31, 0, "usual"),
    (4, 4, "16qam", 25, "test", "usual"),
    (4, 4, "64qam", 32, "other", "strong"),
]


def errors(r: mimo.Recording, calibration: mimo.Radio | None) -> tuple[float, int, float]:
    """The bit error rate, and the errors that sure bits make and predict."""
    found = mimo.detect(r.H, r.y, r.modulation, r.noise_var, calibration=calibration, force=True)
    bits = mimo.detect(
        np.eye(1), r.sent.reshape(-1, 1) + 0j, r.modulation, 1e-6, detector="zf"
    ).bits
    wrong, sure = found.bits != bits.reshape(found.bits.shape), abs(found.llr) > 5
    return wrong.mean(), np.sum(wrong & sure), expit(-abs(found.llr[sure])).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=range(len(ROWS)))
    parser.add_argument("--channels", help="UbiLocate's channels.npz, for the measured rows")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for tx, rx, modulation, snr, channels, name in (ROWS[i] for i in args.rows):
        if isinstance(channels, str) and not args.channels:
            continue
        drawn = (0, np.load(args.channels)[channels]) if isinstance(channels, str) else (channels,)
        link = mimo.Link(tx, rx, modulation, "receive", False, *drawn)
        true, count = mimo.Radio.random(tx, rx, seed=args.seed, **RADIOS[name]), 48_000 // tx
        ideal = errors(mimo.simulate(link, count, snr, seed=100), None)[0]
        new = mimo.simulate(link, count, snr, true, seed=100)
        cells = [
            f"{what} {errors(new, c)[0] / ideal:.2f}"
            for what, c in (("none", None), ("true", true))
        ]
        for vectors in (100, 500):
            r, start = mimo.simulate(link, vectors, snr, true, args.seed), time.process_time()
            sent = r.sent if vectors == 100 else None
            found = mimo.calibrate(r.H, r.y, modulation, r.noise_var, sent=sent)
            seconds, (rate, made, predicted) = time.process_time() - start, errors(new, found)
            cells += [f"{vectors}: {rate / ideal:.2f} in {seconds:.1f} s, {made}/{predicted:.0f}"]
        print(f"{link}, {snr} dB, {name}: ideal {ideal:.1e}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
