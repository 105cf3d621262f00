"""Training a detector on a simulated link or a recording, alone or from a teacher."""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from .. import checks, unrolled
from ..errors import InputError
from ..files import migrations
from ..files.atomic import PathLike
from ..nn import Schedule
from ..training import SOFT_TARGETS, Distillation
from ..training.checkpoints import Checkpoint
from ..unrolled.sources import Arrays
from .calibration import calibrated
from .constellations import Constellation
from .detnet import DetNet
from .ep import EP
from .inputs import stated
from .link import Link
from .model import Model
from .radio import Radio, real_vector, times
from .recordings import Recording

HELD_VECTORS = 4000  # for validation, or a batch if that is larger
HELD_BYTES = 256 << 20  # the most that their channels may take
LEAST_MSE = 1e-4  # that DetNet's soft bits assume


class DetNetDefault(Distillation):
    """The paper's losses for a teacher like the student. Any other teacher gives soft targets."""


PAPER_LOSSES = Distillation(1e-2, 1e-2)
DETNET_DEFAULT = DetNetDefault(1e-2, 1e-2, rate=0.5)


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. Vary a preset with `dataclasses.replace`.

    Parameters
    ----------
    network : EP or DetNet
    schedule : Schedule
        Adam's learning rate.
    batch : int
        Vectors in each step.
    steps : int
        The budget unless one is given.
    clip : float, optional
        The largest norm of the whole gradient.
    distillation : Distillation, optional
        What a teacher does.
    warm_start : bool, optional
        A student begins from its teacher's weights, if their networks are equal.
    """

    network: EP | DetNet
    schedule: Schedule
    batch: int
    steps: int
    clip: float | None = None
    distillation: Distillation = PAPER_LOSSES
    warm_start: bool = False

    def __post_init__(self) -> None:
        checks.whole(self.batch, 1, "the batch", 1 << 20)

    def for_teacher(self, teacher: Model | None) -> unrolled.Recipe:
        """The part that `unrolled.fit` takes, with the distillation that this teacher gets."""
        unlike = teacher is not None and (
            type(teacher.network) is not type(self.network)
            or teacher.network.stages != self.network.stages
        )
        soft = unlike and self.distillation == DETNET_DEFAULT
        return unrolled.Recipe(
            self.schedule,
            batch=self.batch,
            steps=self.steps,
            clip=self.clip,
            distillation=SOFT_TARGETS if soft else self.distillation,
            warm_start=self.warm_start,
        )


_PAPER = Recipe(DetNet(90), Schedule(9e-4, "staircase"), batch=5000, steps=1000)
PRESETS = {
    "ep": Recipe(EP(10), Schedule(0.08, "cosine"), 500, 400, 1e-3, SOFT_TARGETS, warm_start=True),
    "detnet": replace(_PAPER, distillation=DETNET_DEFAULT, warm_start=True),
    "paper": _PAPER,
}


@dataclass(frozen=True)
class Transmissions(unrolled.Source):
    """New channels and symbols on a link, each at an SNR uniform in dB between those of `snr_db`.

    The true x (count, n) is in real form and of `dtype`. What is observed is a Problem's fields.
    """

    link: Link
    snr_db: tuple[float, float]
    dtype: type = np.float64

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The symbols, as "x" and as their level "indices", the channels "H" and the "snr_db"."""
        H, indices = self.link.draw(count, rng)
        x: np.ndarray = self.link.constellation.real_form(indices).astype(self.dtype)
        snr_db = rng.uniform(min(self.snr_db), max(self.snr_db), count)
        return {"x": x, "indices": indices, "H": H, "snr_db": snr_db}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """What the receiver has: "A", "y", "noise" and "error"."""
        return self.link.receive(truth["H"], truth["indices"], truth["snr_db"], rng)._asdict()


@dataclass(frozen=True)
class Retransmissions(unrolled.Source):
    """New symbols through the recorded channels A (count, m, n), whitened and in real form.

    Their noise is drawn from the recorded `residuals` (count, m), or is Gaussian if those are
    unknown. A detector's own decisions are never its labels, which would only confirm its errors.
    """

    A: np.ndarray
    residuals: np.ndarray | None
    link: Link
    dtype: type = np.float64

    @classmethod
    def of(cls, recording: Recording, radio: Radio, link: Link, dtype: type) -> Retransmissions:
        """From as many vectors as HELD_BYTES allows, as the calibration presents them."""
        given, x = recording.sample(max(HELD_BYTES // (64 * link.rx * link.tx), 1))
        c = link.constellation
        problem = stated(given.H, given.y, c, given.V, given.E, radio=radio)[:].problem()
        scale = problem.variance(c)[:, None] ** -0.5
        A = (problem.A * scale[..., None]).astype(np.float32)
        return cls(A, x if x is None else problem.y * scale - times(A, real_vector(x)), link, dtype)

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The symbols "x", and the "channel" that each meets."""
        c = self.link.constellation
        x = c.real_form(rng.integers(len(c.levels), size=(count, self.link.tx * c.parts)))
        return {"x": x.astype(self.dtype), "channel": rng.integers(len(self.A), size=count)}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """What the receiver has: "A", "y", "noise" and "error"."""
        A, count = self.A[truth["channel"]], len(truth["x"])
        w = (
            rng.normal(size=A.shape[:2])
            if self.residuals is None
            else rng.choice(self.residuals, count)
        )
        y = (times(A, truth["x"]) + w).astype(A.dtype)
        return {"A": A, "y": y, "noise": np.ones(count), "error": np.zeros(count)}


def train(
    link: Link | Recording,
    snr_db: tuple[float, float] | None = None,
    *,
    calibration: Radio | None = None,
    preset: str | Recipe = "ep",
    teacher: Model | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Model:
    """Train on new channels and symbols at every step, at SNRs between the two of `snr_db`.

    Parameters
    ----------
    link : Link or Recording
        A recording gives its own channels, radio and noise.
    snr_db : tuple of float
        In the link's convention. A recording takes none.
    calibration : Radio, optional
        Of a recording's radio. By default `calibrate` finds it. The model keeps it for `detect`.
    preset : {"ep", "detnet", "paper"} or Recipe, optional
    teacher : Model, optional
        It meets the same channels and symbols. The recipe's `distillation` says what it does.
    steps : int, optional
    minutes : float, optional
        The budget, in place of the recipe's. Only one in steps repeats exactly.
    seed : int, optional
    checkpoint : path, optional
        A file that is saved regularly and on any interruption, and resumed if it exists.
    show_progress : bool, optional

    Returns
    -------
    Model

    Examples
    --------
    >>> model = train(Link(2, 4, "qpsk", "receive"), (5, 10), steps=2)
    >>> model.network.stages, model.training["steps"]
    (10, 2)
    """
    recipe = checks.named(preset, PRESETS, "preset")
    checks.whole(seed, 0, "the seed")
    source: unrolled.Source
    examples: Link | Retransmissions  # what a checkpoint must match
    if isinstance(link, Recording):
        if snr_db is not None:
            raise InputError("a recording is trained on at its own noise: give no SNR")
        recording, calibration = link, calibration or calibrated(link)
        modulation = Constellation.of(recording.modulation).name
        rx, tx = recording.H.shape[-2:]
        link = Link(tx, rx, modulation, "receive", calibration.real)
        source = Retransmissions.of(recording, calibration, link, recipe.network.dtype)
        snr_db = (float(10 * np.log10(np.mean(source.A**2) * link.tx)),) * 2
        described, examples = link.describe() | {"measured": len(source.A)}, source
    elif calibration is not None:
        raise InputError("a simulated link has an ideal radio: a calibration needs a recording")
    elif snr_db is None or not checks.finite_real(snr_db, "the SNR").size:
        raise InputError("the SNR needs a lowest and a highest value")
    else:
        source = Transmissions(link, snr_db, recipe.network.dtype)
        described, examples = link.describe(), link
    vector_bytes = 16 * link.rx * link.n
    checks.fits_memory(recipe.batch * vector_bytes, "one batch", "use a smaller one")
    network, plan = replace(recipe.network, modulation=link.modulation), recipe.for_teacher(teacher)
    teacher_source = None
    if teacher is not None:
        teacher.check_fits(link.n, link.constellation)
        if plan.distillation.teacher_observes and isinstance(source, Transmissions):
            error = {name: teacher.link[name] for name in ("sigma", "pilots")}
            teacher_source = replace(source, link=replace(link, **error))

    rng = np.random.default_rng([seed, 0, 1])
    start = network.initial_params(link.n, rng)
    held = source.draw(min(max(recipe.batch, HELD_VECTORS), HELD_BYTES // vector_bytes), 0, rng)
    x, observed = held["x"], source.observe(held, rng)
    if checkpoint is not None:
        given = (link, snr_db, recipe, teacher)
        taught = teacher and (teacher.network, teacher.params, teacher.link)
        checkpoint = Checkpoint(
            checkpoint, (examples, snr_db, recipe, taught), partial(migrations.detector_run, *given)
        )
    trained = unrolled.fit(
        network,
        source,
        plan,
        teacher=teacher.unrolled if teacher else None,
        teacher_source=teacher_source,
        start=start,
        validation=(x, observed),
        steps=steps,
        minutes=minutes,
        seed=seed,
        checkpoint=checkpoint,
        show_progress=show_progress,
    )
    params = trained.params
    if isinstance(network, DetNet):  # Its soft bits are scaled by its error on held-out vectors.
        mse = np.mean((trained.run(observed) - x) ** 2)
        params = params | {"mse": np.array(max(mse, LEAST_MSE), np.float32)}
    used = {"network": asdict(network)} | trained.training["recipe"]
    record = trained.training | {"recipe": used, "snr_db": snr_db}
    if calibration is not None and not calibration.changes_nothing:
        record["calibration"] = calibration
    return Model(recipe.network, params, described, record)
