import numpy as np
import pytest

from fast_core.reward.farm import Choices


@pytest.fixture(scope="session")
def models():
    from fast_core.models.loaded import Models

    return Models()


@pytest.fixture(scope="session")
def model(models):
    return models.language_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def embedder():
    return "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def world():
    """400 responses to 100 prompts with 8 features: z, the pairs, and each pair's prompt."""
    pairs = np.array([(4 * q + a, 4 * q + b) for q in range(100) for a in range(4) for b in range(a)])
    return np.random.default_rng(0).normal(size=(400, 8)), pairs, pairs[:, 0] // 4


@pytest.fixture
def choices_of():
    def build(shown, chosen):
        count = len(chosen)
        numbers = np.arange(count)
        return Choices(np.array(shown), np.array(chosen), np.zeros(count, int), numbers, np.ones(count, bool), numbers)

    return build
