"""Finding the readings during which the light or the detector failed."""

import numpy as np

MAD_TO_DEVIATION = 1.4826  # for Gaussian noise
WINDOW = 63  # pairs over which the source's brightness is taken as steady
DROPOUT_SHARE = 0.1  # a dropout falls below the steady level by this share at least,
DROPOUT_DEVIATIONS = 8  # and by this many standard deviations


def steady_level(sums: np.ndarray) -> np.ndarray:
    """The running median of the pair sums (count, m)."""
    from scipy.ndimage import median_filter

    window = min(WINDOW, sums.shape[1])
    return np.array([median_filter(row, window, mode="mirror") for row in sums])


def pair_dropouts(y: np.ndarray, sums: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """Pairs whose sum is far from the steady level, and neighbours that it has half reached.

    Parameters
    ----------
    y, sums, steady : ndarray (count, m)
        Each pair's difference and sum, and the sums' running median.

    Returns
    -------
    ndarray of bool (count, m)
    """
    sign = np.where(steady.sum(axis=1, keepdims=True) < 0, -1, 1)
    sums, steady = sign * sums, sign * steady
    deviation = MAD_TO_DEVIATION * np.median(abs(sums - steady), axis=1, keepdims=True)
    # Small counts mostly equal their median, yet scatter by a whole step.
    steps = np.diff(np.sort(sums, axis=1), axis=1)
    step = np.min(steps, axis=1, where=steps > 0, initial=np.inf, keepdims=True)
    counted = np.mean(sums != steady, axis=1, keepdims=True) > 0.1
    deviation = np.where(counted, np.maximum(deviation, step), deviation)
    least = DROPOUT_DEVIATIONS * deviation + 1e-30
    # With all the light in one exposure a detector may saturate a little. That is no dropout.
    share = np.where(abs(y) > 0.8 * abs(sums), 3 * DROPOUT_SHARE, DROPOUT_SHARE)
    share[:, :2] = 6 * DROPOUT_SHARE  # A detector that lags is still on its way there.
    # Coarse patterns diffract less light away, so their pairs may be far brighter than the rest.
    usual = np.minimum(steady, np.median(sums, axis=1, keepdims=True))
    gap = np.where(sums < steady, usual - sums, 0) / np.maximum(share * abs(usual), least)
    spike = (sums - steady > np.maximum(2 * abs(steady), least)) & (steady != 0)
    certain = np.pad(gap > 1, ((0, 0), (1, 1)))
    return spike | (gap > 1) | (gap > 0.4) & (certain[:, :-2] | certain[:, 2:])


def pair_noise(sums: np.ndarray, dropouts: np.ndarray) -> np.ndarray:
    """A reading's deviation (count, channels), from the pair sums (count, m, channels).

    A sum is as noisy as a difference, and one sum minus the next √2 times that.
    """
    jumps, good = abs(np.diff(sums, axis=1)), ~(dropouts[:, 1:] | dropouts[:, :-1])[..., None]
    # A median would be 0 for small counts, so this is a mean without the outliers.
    typical = np.quantile(jumps, 0.7, axis=1, keepdims=True)
    good = good & ((jumps <= 4 * typical) | (typical == 0))
    return np.sqrt(np.sum(jumps**2, axis=1, where=good) / np.maximum(2 * good.sum(axis=1), 1))


def mask_dropouts(exposures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """On/off Hadamard masks that read dark although the scene reaches them.

    A mask passes about half the light, but mask k rightly reads dark if the scene lies wholly
    where it is off. Then h_k x = −x, so the signed readings obey y[j ⊕ k] = −y[j] for every row j.

    Parameters
    ----------
    exposures : ndarray (count, m)
    rows : ndarray (m,)
        The masks' natural-order rows, among them row 0.

    Returns
    -------
    ndarray of bool (count, m)
    """
    total = exposures[:, rows == 0].mean(axis=1, keepdims=True)
    exposures, total = exposures * np.sign(total), abs(total)
    lit, middle = np.quantile(exposures, [0.1, 0.5], axis=1, keepdims=True)
    deviation = MAD_TO_DEVIATION * np.median(abs(exposures - middle), axis=1, keepdims=True)
    dark = (exposures < np.minimum(0.2 * lit, middle - 6 * deviation)) & (lit > 0.2 * total)
    y, order = np.where(dark | (rows == 0), 0, 2 * exposures - total), np.argsort(rows)
    found = dark.copy()
    for item, k in np.argwhere(dark):
        partner = order[np.searchsorted(rows, rows ^ rows[k], sorter=order) % len(rows)]
        both = rows[partner] == rows ^ rows[k]
        own, other = y[item, both], y[item, partner[both]]
        # Stripes and half planes have no other detail, so a lone dark mask may be all there is.
        plain = y[item].std() <= 2.5 * deviation[item, 0] + 1e-6 * total[item, 0]
        in_run = dark[item, max(k - 1, 0) : k + 2].sum() > 1
        found[item, k] = own @ other >= -0.25 * (own @ own) and (in_run or not plain)
    return found
