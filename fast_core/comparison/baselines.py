"""The predictors that need only the scores. Most are `evaluate`'s own."""

import numpy as np

from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Method, Texts, for_each_person
from fast_core.reward.farm import Choices, softmax

# CPM's features are general qualities of a good answer, fixed before any questionnaire is seen.
CPM_FEATURES = (
    "Practical advice",
    "Specific detail",
    "Answer first",
    "Evidence",
    "Child-friendly",
    "Coherence",
    "Polished writing",
    "Reasons given",
    "Balance between views",
    "Tailored advice",
    "Repetition",
    "Filler",
)


def farm_alone(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Our fit, with a prior that has seen nobody else's labels."""

    def predict(person: int, tested: Choices) -> np.ndarray:
        return accuracy.ours(texts, train[train.person == person], tested)

    return for_each_person(test, predict)


def guessing(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    return softmax(np.zeros(test.shown.shape), test.present)


def cpm(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Go et al.'s compositional preference model: logistic regression on fixed features."""
    from sklearn.linear_model import LogisticRegression  # It takes a second to import.

    def predict(person: int, tested: Choices) -> np.ndarray:
        labels = train[train.person == person].without_ties()
        picked = labels.shown[np.arange(len(labels)), labels.chosen][:, None]
        gaps = (texts.z[picked] - texts.z[labels.shown])[labels.present & (labels.shown != picked)]
        weights = np.zeros(texts.z.shape[1])
        if len(gaps):
            regression = LogisticRegression(fit_intercept=False)
            weights = regression.fit(np.vstack([gaps, -gaps]), np.repeat([1, 0], len(gaps))).coef_[
                0
            ]
        return softmax(tested.options(texts.z) @ weights, tested.present)

    return for_each_person(test, predict)


BASELINES: dict[str, Method] = {
    "farm": accuracy.ours,
    "farm-alone": farm_alone,
    "farm-paper": accuracy.paper,
    "cpm": cpm,
    "longer": accuracy.longer,
    "random": guessing,
}
