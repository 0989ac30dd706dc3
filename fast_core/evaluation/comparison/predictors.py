"""The ways to predict a person's choices from their training labels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from fast_core.data import Report, prompt_text
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Texts, for_each_person
from fast_core.evaluation.comparison.cases import Forecast, Pick, Quiz, picks
from fast_core.evaluation.comparison.tuned_reward import TunedReward
from fast_core.reward.farm import TIE, Choices, softmax
from fast_core.scoring.local_backend import LocalBackend
from fast_core.scoring.rating import template

Predictor = Callable[[LocalBackend, Quiz, Report], Forecast]
# For many-shot prompting:
MOST_OPTIONS = 9  # Each is named by one digit.
TEXT_CHARACTERS = 1_200
MOST_CONTEXT_TOKENS = 32_000
CHARACTERS_PER_TOKEN = 3  # On the low side, so that the request fits.


def _from_features(
    method: accuracy.Method, backend: LocalBackend, quiz: Quiz, report: Report
) -> Forecast:
    probabilities = method(quiz.texts, quiz.train, quiz.test)
    return Forecast(probabilities, parameters=quiz.texts.z.shape[1])


def _farm_alone(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    """Our fit, with a prior that has seen nobody else's labels."""

    def predict(person: int, tested: Choices) -> np.ndarray:
        return accuracy.ours(texts, train[train.person == person], tested)

    return for_each_person(test, predict)


def _training_picks(quiz: Quiz, person: int) -> list[Pick]:
    return picks(quiz.train[quiz.train.person == person], quiz.responses)


def random(backend: LocalBackend, quiz: Quiz, report: Report) -> Forecast:
    """Equal probabilities, which score what guessing scores on average."""
    return Forecast(softmax(np.zeros(quiz.test.shown.shape), quiz.test.shown >= 0))


def longer(backend: LocalBackend, quiz: Quiz, report: Report) -> Forecast:
    return Forecast(accuracy.longer(quiz.texts, quiz.train, quiz.test))


def cpm(backend: LocalBackend, quiz: Quiz, report: Report) -> Forecast:
    """Go et al.'s compositional preference model: logistic regression on fixed features."""

    def predict(person: int, tested: Choices) -> np.ndarray:
        labels = quiz.train[(quiz.train.person == person) & (quiz.train.chosen != TIE)]
        picked = labels.shown[np.arange(len(labels)), labels.chosen][:, None]
        beaten = (labels.shown >= 0) & (labels.shown != picked)
        gaps = (quiz.fixed[picked] - quiz.fixed[labels.shown])[beaten]
        weights = np.zeros(quiz.fixed.shape[1])
        if len(gaps):
            regression = LogisticRegression(fit_intercept=False)
            regression.fit(np.vstack([gaps, -gaps]), np.repeat([1, 0], len(gaps)))
            weights = regression.coef_[0]
        return softmax(tested.options(quiz.fixed) @ weights, tested.shown >= 0)

    return Forecast(for_each_person(quiz.test, predict), parameters=quiz.fixed.shape[1])


def reward_model(backend: LocalBackend, quiz: Quiz, report: Report, *, lora: bool) -> Forecast:
    """Fine-tune a text encoder on each person's picks."""
    device = backend.models.machine.device
    parameters = 0

    def predict(person: int, tested: Choices) -> np.ndarray:
        nonlocal parameters
        reward = TunedReward(
            quiz.setting, _training_picks(quiz, person), lora=lora, device=device, report=report
        )
        parameters = reward.parameters
        rows = np.unique(tested.shown[tested.shown >= 0])
        rewards = np.zeros(len(quiz.responses))
        rewards[rows] = reward.rate([quiz.responses[row] for row in rows], backend, report)
        return softmax(rewards[tested.shown], tested.shown >= 0)

    probabilities = for_each_person(quiz.test, predict)
    return Forecast(probabilities, parameters)


def _as_question(pick: Pick) -> str:
    """The pick's prompt and its numbered options."""
    lines = [f"Request: {prompt_text(pick.prompt)[-TEXT_CHARACTERS:]}"]
    for number, text in enumerate(pick.shown[:MOST_OPTIONS], 1):
        lines.append(f"{number}. {text[:TEXT_CHARACTERS]}")
    return "\n".join(lines)


def many_shot(backend: LocalBackend, quiz: Quiz, report: Report) -> Forecast:
    """Show the language model as many of the person's picks as fit, and ask for the next."""
    model = quiz.setting.model
    context_tokens = min(backend.context(model, report), MOST_CONTEXT_TOKENS)

    def predict(person: int, tested: Choices) -> np.ndarray:
        shots = [
            f"{_as_question(pick)}\nThey picked number {pick.chosen + 1}."
            for pick in _training_picks(quiz, person)
            if pick.chosen < MOST_OPTIONS
        ]
        questions = [_as_question(pick) for pick in picks(tested, quiz.responses)]
        free_characters = CHARACTERS_PER_TOKEN * context_tokens - max(map(len, questions))
        fits = np.cumsum([len(shot) for shot in shots]) <= free_characters
        examples = "\n\n".join(shots[: fits.sum()])
        requests = [
            template("many-shot").format(examples=examples, question=question)
            for question in questions
        ]
        options = min(tested.shown.shape[1], MOST_OPTIONS)
        mass = np.zeros(tested.shown.shape)
        mass[:, :options] = backend.choose(model, requests, options, report)
        # Any further options have no digit to name.
        mass[:, options:] = mass[:, :options].mean(axis=1, keepdims=True)
        return softmax(np.log(mass + 1e-12), tested.shown >= 0)

    return Forecast(for_each_person(quiz.test, predict))


PREDICTORS: dict[str, Predictor] = {
    "farm": partial(_from_features, accuracy.ours),
    "farm-alone": partial(_from_features, _farm_alone),
    "farm-paper": partial(_from_features, accuracy.paper),
    "cpm": cpm,
    "longer": longer,
    "random": random,
    "many-shot-choice": many_shot,
    "rm-lora": partial(reward_model, lora=True),
    "rm-whole": partial(reward_model, lora=False),
}
