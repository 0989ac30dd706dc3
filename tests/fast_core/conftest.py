import numpy as np
import pytest

from fast_core.reward.farm import Choices
from fast_core.scoring.measured import MEASURED
from fast_core.scoring.scale import Scale
from fast_core.tuning.ranking import RewardModel


@pytest.fixture(scope="session")
def backend():
    from fast_core.scoring.local_backend import LocalBackend  # Most tests do without torch.

    return LocalBackend()


@pytest.fixture(scope="session")
def models(backend):
    return backend.models


@pytest.fixture(scope="session")
def real_model(models):
    """For tests in which the text must make sense, or the tokeniser be a published one."""
    return models.language_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def toy_model(models, toy):
    return models.language_model(toy)


@pytest.fixture(scope="session")
def embedder():
    return "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def world():
    """400 responses to 100 prompts with 8 features: z, the pairs, and each pair's prompt."""
    pairs = np.array(
        [(4 * q + a, 4 * q + b) for q in range(100) for a in range(4) for b in range(a)]
    )
    return np.random.default_rng(0).normal(size=(400, 8)), pairs, pairs[:, 0] // 4


@pytest.fixture
def choices_of():
    """choices_of(shown, chosen): one person's labels, each in a group of its own."""

    def build(shown, chosen):
        count = len(chosen)
        return Choices(
            shown=np.array(shown),
            chosen=np.array(chosen),
            person=np.zeros(count, int),
            group=np.arange(count),
            unbiased=np.ones(count, bool),
            label=np.arange(count),
        )

    return build


@pytest.fixture
def brevity(embedder):
    """The reward of somebody who likes short answers, and lists a little."""
    counted = {feature.measure: feature for feature in MEASURED}
    return RewardModel(
        features=(counted["length"], counted["lists"]),
        scale=Scale(centre=np.array([5.0, 0.0]), deviation=np.ones(2)),
        weights=np.array([-2.0, 0.1]),
        embedder=embedder,
    )
