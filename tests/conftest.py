import numpy as np
import pytest
from hypothesis import settings

from kdcs_lite import datasets, images
from kdcs_lite.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def digits():
    """2,000 digits of 16x16."""
    return images.as_images(datasets.mnist_sample()[0][:2000], 16)


@pytest.fixture(scope="session")
def scenes():
    """120 smooth scenes of 32x32 with edges, lit out to their borders."""
    rng = np.random.default_rng(1)
    smooth = images.resize(rng.random((120, 12, 12), np.float32), (32, 32))
    return 0.5 * smooth + 0.4 * (smooth > 0.5).astype(np.float32)


@pytest.fixture
def kdcs(tmp_path, monkeypatch, capsys):
    """Run a command in a scratch folder, check its status, and return all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        returned = main(command.split())
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run
