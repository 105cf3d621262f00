"""Measurement design: power allocations and learned matrices, and the decoders that they serve."""

from .allocation import Allocation, iterative, proportional, uniform
from .bayes import SpikeSlab
from .fitting import METHODS, fit
from .gaussian import Gaussian
from .l1_autoencoder import L1Autoencoder, train_l1_autoencoder
from .latent_search import LatentSearch
from .learning import learn
from .model import Design
from .priors import PRIORS, make_decoder
from .search import best_allocation
from .sparse import L1
from .trials import Task, draw_matrix
from .vae import Vae, train_vae

__all__ = [
    "L1",
    "METHODS",
    "PRIORS",
    "Allocation",
    "Design",
    "Gaussian",
    "L1Autoencoder",
    "LatentSearch",
    "SpikeSlab",
    "Task",
    "Vae",
    "best_allocation",
    "draw_matrix",
    "fit",
    "iterative",
    "learn",
    "make_decoder",
    "proportional",
    "train_l1_autoencoder",
    "train_vae",
    "uniform",
]
