"""Ask a model which of two answers a person would prefer, and turn many such verdicts into Elo ratings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fast_core.data import Prompt, Report, prompt_text
from fast_core.evaluation.accuracy import Estimate
from fast_core.scoring.rating import template
from fast_core.scoring.scorers import Backend

TEXT_CHARACTERS = 2_000
USEFUL_JUDGE = 0.65  # The share of known choices that it must get right, with an interval clear of chance.
ELO_BASE, ELO_SCALE, RESAMPLES = 1000, 400 / np.log(10), 200


@dataclass(frozen=True)
class Duel:
    person: str  # As described to the judge.
    prompt: Prompt
    one: str
    other: str


def ask_judge(model: str, duels: Sequence[Duel], backend: Backend, report: Report) -> np.ndarray:
    """For each duel 1 if the first answer wins and 0 if the second does.

    It is asked in both orders, and a judge that changes its mind with the order has called a tie.
    """
    requests = [
        template("compare").format(
            person=duel.person,
            prompt=prompt_text(duel.prompt)[-TEXT_CHARACTERS:],
            first=first[:TEXT_CHARACTERS],
            second=second[:TEXT_CHARACTERS],
        )
        for duel in duels
        for first, second in ((duel.one, duel.other), (duel.other, duel.one))
    ]
    mass = backend.choose(model, requests, 2, report)
    straight, swapped = np.sign(mass[:, 0] - mass[:, 1]).reshape(-1, 2).T
    return (np.sign(straight - swapped) + 1) / 2


def beats_chance(accuracy: Estimate) -> bool:
    return accuracy.value >= USEFUL_JUDGE and accuracy.low > 0.5


def elo(sides: np.ndarray, won: np.ndarray, prompts: np.ndarray, players: int, seed: int) -> list[Estimate]:
    """Bradley-Terry strengths on Elo's scale, with player 0 at 1000 and 95% intervals from resampling prompts.

    `sides` has a row of two players for each duel. Unlike Elo's own updates, the fit does not depend on their order.
    """
    design = np.eye(players)[sides[:, 0]] - np.eye(players)[sides[:, 1]]
    distinct, prompt = np.unique(prompts, return_inverse=True)
    draws = np.random.default_rng(seed).multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), RESAMPLES)

    def fit(weights: np.ndarray) -> np.ndarray:
        strengths, ridge = np.zeros(players), 0.05  # The ridge keeps an unbeaten player finite.
        for _ in range(25):
            chance = 1 / (1 + np.exp(-design @ strengths))
            curvature = design.T * (weights * chance * (1 - chance)) @ design + ridge * np.eye(players)
            strengths += np.linalg.solve(curvature, design.T @ (weights * (won - chance)) - ridge * strengths)
        return ELO_BASE + ELO_SCALE * (strengths - strengths[0])

    bounds = np.percentile([fit(draw[prompt]) for draw in draws], [2.5, 97.5], axis=0)
    return [Estimate(*map(float, row)) for row in zip(fit(np.ones(len(won))), *bounds, strict=True)]
