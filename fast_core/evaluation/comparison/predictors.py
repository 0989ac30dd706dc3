"""The ways to predict a person's choices from their training labels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from fast_core.data import Report, prompt_text
from fast_core.evaluation import accuracy
from fast_core.evaluation.accuracy import Texts, for_each_person
from fast_core.evaluation.comparison.cases import Made, Pick, Quiz, picks
from fast_core.evaluation.comparison.tuned_reward import TunedReward
from fast_core.models.loaded import Models
from fast_core.reward.farm import TIE, Choices, softmax
from fast_core.scoring.rating import template

Predictor = Callable[[Models, Quiz, Report], Made]
MOST_OPTIONS, TEXT_CHARACTERS, CHARACTERS_PER_TOKEN = 9, 1_200, 3


def _from_features(method: accuracy.Method, models: Models, quiz: Quiz, report: Report) -> Made:
    return Made(method(quiz.texts, quiz.train, quiz.test), parameters=quiz.texts.z.shape[1])


def _alone(texts: Texts, train: Choices, test: Choices) -> np.ndarray:
    return for_each_person(test, lambda person, own: accuracy.ours(texts, train[train.person == person], own))


def random(models: Models, quiz: Quiz, report: Report) -> Made:
    """Even chances, which score what guessing scores on average."""
    return Made(softmax(np.zeros(quiz.test.shown.shape), quiz.test.shown >= 0))


def longer(models: Models, quiz: Quiz, report: Report) -> Made:
    return Made(accuracy.longer(quiz.texts, quiz.train, quiz.test))


def cpm(models: Models, quiz: Quiz, report: Report) -> Made:
    """Go et al.'s compositional preference model: logistic regression on differences of fixed features."""

    def predict(person: int, own: Choices) -> np.ndarray:
        seen = quiz.train[(quiz.train.person == person) & (quiz.train.chosen != TIE)]
        picked = seen.shown[np.arange(len(seen)), seen.chosen][:, None]
        gaps = (quiz.fixed[picked] - quiz.fixed[seen.shown])[(seen.shown >= 0) & (seen.shown != picked)]
        weights = np.zeros(quiz.fixed.shape[1])
        if len(gaps):
            sides = np.repeat([1, 0], len(gaps))
            weights = LogisticRegression(fit_intercept=False).fit(np.vstack([gaps, -gaps]), sides).coef_[0]
        return softmax(own.options(quiz.fixed) @ weights, own.shown >= 0)

    return Made(for_each_person(quiz.test, predict), parameters=quiz.fixed.shape[1])


def reward_model(lora: bool, models: Models, quiz: Quiz, report: Report) -> Made:
    sizes = []

    def predict(person: int, own: Choices) -> np.ndarray:
        seen = picks(quiz.train[quiz.train.person == person], quiz.responses)
        reward = TunedReward(quiz.setting, seen, lora, models.machine.device, report)
        sizes.append(reward.parameters)
        places, rewards = np.unique(own.shown[own.shown >= 0]), np.zeros(len(quiz.responses))
        rewards[places] = reward.rate([quiz.responses[place] for place in places], models, report)
        return softmax(rewards[own.shown], own.shown >= 0)

    return Made(for_each_person(quiz.test, predict), parameters=sizes[0])


def _listed(pick: Pick) -> str:
    options = (f"{number}. {text[:TEXT_CHARACTERS]}" for number, text in enumerate(pick.shown[:MOST_OPTIONS], 1))
    return "\n".join([f"Request: {prompt_text(pick.prompt)[-TEXT_CHARACTERS:]}", *options])


def many_shot(models: Models, quiz: Quiz, report: Report) -> Made:
    """The language model reads as many of the person's choices as fit, and names the option they would pick."""
    model = quiz.setting.model
    room = CHARACTERS_PER_TOKEN * min(models.context(model, report), 32_000)

    def predict(person: int, own: Choices) -> np.ndarray:
        seen = picks(quiz.train[quiz.train.person == person], quiz.responses)
        shots = [
            f"{_listed(pick)}\nThey picked number {pick.chosen + 1}." for pick in seen if pick.chosen < MOST_OPTIONS
        ]
        questions = [_listed(pick) for pick in picks(own, quiz.responses)]
        fitting = np.cumsum([len(shot) for shot in shots]) <= room - max(map(len, questions))
        examples = "\n\n".join(shots[: fitting.sum()])
        requests = [template("many-shot").format(examples=examples, question=question) for question in questions]
        mass = np.zeros(own.shown.shape)
        mass[:, :MOST_OPTIONS] = models.choose(model, requests, min(own.shown.shape[1], MOST_OPTIONS), report)
        mass[:, MOST_OPTIONS:] = mass[:, :MOST_OPTIONS].mean(axis=1, keepdims=True)  # These have no digit to name.
        return softmax(np.log(mass + 1e-12), own.shown >= 0)

    return Made(for_each_person(quiz.test, predict))


PREDICTORS: dict[str, Predictor] = {
    "farm": partial(_from_features, accuracy.ours),
    "farm-alone": partial(_from_features, _alone),
    "farm-paper": partial(_from_features, accuracy.paper),
    "cpm": cpm,
    "longer": longer,
    "random": random,
    "many-shot-choice": many_shot,
    "rm-lora": partial(reward_model, True),
    "rm-whole": partial(reward_model, False),
}
