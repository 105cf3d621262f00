"""Roughly how long jobs will take, from their operations and this machine's speed."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..design import LatentSearch, l1_autoencoder
from ..design.priors import EFFORTS, GENERATIVE, SEARCHES
from ..design.vae import MOST_DEFAULT_STEPS
from ..nn import dense, frozen
from ..timing import best_seconds
from .jobs import Job

# Costs are in multiply-adds of a dense product that take as long.
CALL = 4e6  # the Python work of one layer, forward and back
START = 3e10  # loading, and what a job does besides


def estimate_seconds(jobs: Iterable[Job]) -> float:
    """How long jobs will take with all of this machine's threads, to within a factor of two.

    Parameters
    ----------
    jobs : iterable of Job
        The jobs that they need are not added.

    Returns
    -------
    float
    """
    x, w = np.ones((2000, 256), np.float32), frozen(np.ones((256, 256), np.float32))
    rate = x.size * 256 / best_seconds(lambda: dense(x, w, x[0]), 0.3)
    return sum(START + COSTS.get(job.function.__name__, lambda _: 0)(job) for job in jobs) / rate


def _camera_pass(job: Job) -> float:
    """One image through the network of a training job. Winograd's method halves the time."""
    net, pixels = job.settings["recipe"].architecture, job.settings["rig"].size ** 2
    return net.stages * pixels * net.width * (4.5 * (net.layers - 2) * net.width + 60)


def _detector_pass(job: Job) -> float:
    network, n = job.settings["recipe"].network, job.settings["link"].n
    return network.stages * (100 * n * n + 500 * n)


def _training(
    job: Job, one_pass: Callable[[Job], float], batch: int, steps: int, layers: int
) -> float:
    teacher = job.needs.get("teacher")
    taught = (
        one_pass(teacher) if teacher and job.settings["recipe"].distillation.runs_teacher else 0
    )
    return steps * (batch * (3.5 * one_pass(job) + taught) + layers * CALL)


def _train_camera(job: Job) -> float:
    recipe, steps = job.settings["recipe"], job.settings["steps"]
    layers = 3 * recipe.architecture.stages * recipe.architecture.layers
    return _training(job, _camera_pass, recipe.batch or 8, steps, layers) + 800 * _camera_pass(job)


def _calibration(job: Job) -> float:
    """A round is about 100 steps of training, and the pictures of real and simulated readings."""
    return job.settings["rounds"] * (5000 + 2 * job.settings["count"]) * _camera_pass(job)


def _train_detector(job: Job) -> float:
    recipe = job.settings["recipe"]
    return _training(job, _detector_pass, recipe.batch, recipe.steps, 4 * recipe.network.stages)


def _data(job: Job) -> np.ndarray:
    return next(iter(job.needs["data"].settings.values()))


def _decoding(job: Job, measurements: int) -> float:
    """One signal, with the decoder of an `allocate` or `measure` job."""
    prior, n = job.needs["decoder"].settings.get("prior", ""), _data(job)[0].size
    if prior in GENERATIVE:
        search = {"steps": LatentSearch.steps, "restarts": LatentSearch.restarts}
        search |= SEARCHES[prior] | job.settings["search"]
        network = 1000 * n if prior == "vae" else 8000 * n
        return search["steps"] * search["restarts"] * (network + 4 * measurements * n)
    return {"bayes-sparse": 3e5 * n, "gaussian": 10 * measurements * n}.get(prior, 1e4 * n)


def _allocate(job: Job) -> float:
    batch, trials = EFFORTS[job.needs["decoder"].settings["prior"]]
    searched = 20 * batch + 11 * (job.settings["trials"] or trials)
    signals = {"iterative": 20 * batch, "auto": searched}.get(job.settings["method"], 0)
    return signals * _decoding(job, job.settings["measurements"]) + 3 * START * (
        signals == searched
    )


def _train_decoder(job: Job) -> float:
    each = {"vae": 8e5, "conv-vae": 3e5}.get(job.settings["prior"], 0)
    return job.settings.get("steps", MOST_DEFAULT_STEPS) * each * _data(job)[0].size


COSTS: dict[str, Callable[[Job], Any]] = {
    "train_camera": _train_camera,
    "train_from_readings": lambda job: _train_camera(job) + _calibration(job),
    "score_camera": lambda job: len(_data(job)) * _camera_pass(job.needs["model"]),
    "train_detector": _train_detector,
    "score_detector": lambda job: (
        len(job.settings["snrs"])
        * job.settings["vectors"]
        * (_detector_pass(job.needs["model"]) if job.needs else 1500 * job.settings["link"].n ** 2)
    ),
    "train_decoder": _train_decoder,
    "allocate": _allocate,
    "learn_matrix": lambda job: (
        job.settings.get("steps", l1_autoencoder.STEPS) * 1e6 * _data(job)[0].size
    ),
    "measure": lambda job: (
        len(_data(job)) * _decoding(job, job.needs["allocation"].settings["measurements"])
    ),
}
