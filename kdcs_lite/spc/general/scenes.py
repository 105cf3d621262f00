"""Generated scenes of the kinds that laboratories look at. Each is (side, side), from 0 to 1."""

import string
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def _field(side: int, scale: float, rng: Rng) -> np.ndarray:
    """A Gaussian random field of unit variance, smooth over `scale` pixels."""
    spectrum = ndimage.fourier_gaussian(
        np.fft.rfft2(rng.standard_normal((side, side))), scale, side
    )
    spectrum[0, 0] = 0
    field = np.fft.irfft2(spectrum, (side, side))
    return field / field.std()


def _shrunk(fine: np.ndarray, side: int, rng: Rng) -> np.ndarray:
    """As a camera samples a scene: at points, over whole pixels, or through a soft lens."""
    way = rng.choice([Image.Resampling.NEAREST, Image.Resampling.BOX, Image.Resampling.HAMMING])
    picture = np.asarray(Image.fromarray(fine.astype(np.float32)).resize((side, side), int(way)))
    return ndimage.gaussian_filter(picture, rng.uniform(0.4, 1.2) * (rng.random() < 0.3))


def leaves(side: int, rng: Rng) -> np.ndarray:
    """Dead leaves: discs and boxes with power-law sizes, some shaded, grainy or striped."""
    fine, least = 2 * side, rng.choice([4, 8, 16, 24])
    canvas, count = Image.new("I", (fine, fine)), int(0.4 * fine**2 / least**2) + 1
    pen = ImageDraw.Draw(canvas)
    for i in range(1, count + 1):
        r, centre = min(least / np.sqrt(1 - rng.random()), fine / 3), fine * rng.random(2) @ [1, 1j]
        turn = np.exp(1j * np.pi * rng.random() * (rng.random() < 0.8))
        ring = np.exp(2j * np.pi * (np.arange(n := rng.choice([4, 48])) + 0.5) / n)
        stretch = np.exp(0.8 * rng.standard_normal())
        corners = centre + r * turn * (stretch * ring.real + 1j * ring.imag / stretch)
        pen.polygon([(c.real, c.imag) for c in corners], fill=i)
    leaf = np.asarray(canvas)

    def each() -> np.ndarray:
        return rng.standard_normal(count + 1)[leaf]

    scene = 0.5 + rng.uniform(0.08, 0.25) * each()
    for scale, size in ((24, 0.05), (4, 0.01), (1.2, 0.012)):
        scene += size * each() ** 3 * _field(fine, scale, rng)
    rows, columns = np.indices(leaf.shape)
    phase = 0.45 * (each() * rows + each() * columns) + rng.uniform(1, 6) * _field(fine, 20, rng)
    scene += 0.15 * (each() > rng.uniform(-0.5, 2.5)) * np.sin(phase)
    scene = ndimage.gaussian_filter(scene, rng.uniform(0.3, 1.6)).astype(np.float32)
    return np.asarray(Image.fromarray(scene).resize((side, side))).clip(0, 1)


def bars(side: int, rng: Rng) -> np.ndarray:
    """A resolution target: groups of parallel bars."""
    scene = np.zeros((2 * side, 2 * side))
    for _ in range(max(side**2 // int(log_uniform(rng, 300, 1500)), 2)):
        width, lines = round(log_uniform(rng, 2, 14)), int(rng.integers(2, 7))
        group = np.tile(np.arange((2 * lines - 1) * width) // width % 2 == 0, (5 * width, 1))
        group = np.pad(group.T if rng.random() < 0.5 else group, width)
        top, left = rng.integers(2 * side - 4, size=2)
        place = scene[top : top + len(group), left : left + group.shape[1]]
        place[:] = group[: len(place), : place.shape[1]]
    angle = rng.uniform(0, 90) * (rng.random() < 0.4)
    return _shrunk(ndimage.rotate(scene, angle, reshape=False, order=1), side, rng)


def beads(side: int, rng: Rng) -> np.ndarray:
    """Points of light on black, as discs or blurred."""
    scene, count = np.zeros((2 * side, 2 * side)), int(side**2 * log_uniform(rng, 0.002, 0.02)) + 1
    scene[*rng.integers(2 * side, size=(2, count))] = rng.uniform(0.3, 1, count)
    radius = log_uniform(rng, 1, 7)
    if rng.random() < 0.5:
        scene = ndimage.gaussian_filter(scene, 0.7 * radius)
    else:
        disc = np.hypot(*np.mgrid[-7:8, -7:8]) <= radius + 0.5
        scene = ndimage.grey_dilation(scene, footprint=disc)
    return _shrunk(scene / scene.max(), side, rng)


def text(side: int, rng: Rng) -> np.ndarray:
    """Lines of random letters and digits."""
    size = round(log_uniform(rng, 18, min(90, 1.5 * side)))
    canvas, font = Image.new("L", (2 * side, 2 * side)), ImageFont.load_default(size)
    letters, bold = (
        list(string.ascii_letters + string.digits + 8 * " "),
        rng.integers(size // 20 + 1),
    )
    for top in range(0, 2 * side, round(size * rng.uniform(1, 1.6))):
        line = "".join(rng.choice(letters, 5 * side // size))
        ImageDraw.Draw(canvas).text((0, top), line, 255, font, stroke_width=int(bold))
    scene = _shrunk(np.asarray(canvas) / 255, side, rng)
    return 1 - scene if rng.random() < 0.4 else scene


def masks(side: int, rng: Rng) -> np.ndarray:
    """A stencil of two levels: random blobs, or square cells."""
    if rng.random() < 0.7:
        scene = _field(2 * side, log_uniform(rng, 4, 20), rng) > rng.uniform(-0.3, 1)
    else:
        cell, shift = rng.integers(5, 25), rng.integers(24)
        index = (np.arange(2 * side) + shift) // cell
        scene = (rng.random((index[-1] + 1,) * 2) < 0.5)[np.ix_(index, index)]
    return _shrunk(scene, side, rng)


def spots(side: int, rng: Rng) -> np.ndarray:
    """Smooth beams, some with fringes."""
    scene, (i, j) = np.zeros((side, side)), np.indices((side, side))
    for _ in range(rng.integers(1, 4) * max(side**2 // 4096, 1)):
        (a, b), width = side * rng.uniform(0.1, 0.9, 2), log_uniform(rng, 2.5, 16)
        squared = ((i - a) / width) ** 2 + ((j - b) / (width * rng.uniform(0.6, 1.6))) ** 2
        fringes = np.cos(rng.normal(0, 0.3) * i + rng.normal(0, 0.3) * j) ** 2
        scene += rng.uniform(0.3, 1) * np.exp(-squared / 2) * (fringes if rng.random() < 0.2 else 1)
    return scene / scene.max()


# Each kind, and its share of the training patches. Photographs have the rest.
SCENES: dict[str, tuple[Callable[[int, Rng], np.ndarray], float]] = {
    "leaves": (leaves, 0.27),
    "bars": (bars, 0.025),
    "beads": (beads, 0.03),
    "text": (text, 0.035),
    "masks": (masks, 0.025),
    "spots": (spots, 0.015),
}
