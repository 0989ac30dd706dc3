"""Keep what a feature says of its ends pointing the same way as its scores.

A rule or the examples decide most features' scores, while a profile quotes the descriptions. If
only one of the two is turned round, every profile states the opposite of its labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fast_core.discovery.first_round import stock
from fast_core.errors import StudioError
from fast_core.features import Feature
from fast_core.scoring.scorers import unit

Embed = Callable[[Sequence[str]], np.ndarray]

OPPOSED = -0.15  # Two directions from low to high point opposite ways below this cosine.
REVERSED = " (reversed)"


def default_question(high: str) -> str:
    return f"Is the answer {high}?"


def _are_swapped(first: Feature, second: Feature) -> bool:
    """Whether one's description of an end is, word for word, the other's of the opposite end."""
    return (
        first.low.casefold() == second.high.casefold()
        or first.high.casefold() == second.low.casefold()
    )


def _are_opposed(first: Feature, second: Feature, embed: Embed) -> bool:
    """Whether the descriptions point opposite ways, in the same words or in others."""
    if _are_swapped(first, second):
        return True
    if first.low == second.low or first.high == second.high:
        return False
    first_low, first_high, low, high = unit(embed([first.low, first.high, second.low, second.high]))
    return bool(unit(first_high - first_low) @ unit(high - low) < OPPOSED)


def _examples_lean(old: Feature, new: Feature) -> int:
    """How many more of the examples stayed at their end than crossed to the other."""

    def shared(first: Sequence[str], second: Sequence[str]) -> int:
        return len(set(first) & set(second))

    stayed = shared(old.low_examples, new.low_examples)
    stayed += shared(old.high_examples, new.high_examples)
    crossed = shared(old.low_examples, new.high_examples)
    crossed += shared(old.high_examples, new.low_examples)
    return stayed - crossed


def aligned(old: Feature, new: Feature, first: Feature, embed: Embed) -> Feature:
    """Finish an edit that turns only part of a feature round, or refuse it.

    `first` is the earliest wording of the old feature's scores, and so is known to fit them.
    """
    reworded = (new.low, new.high) != (old.low, old.high)
    turned = reworded and _are_opposed(first, new, embed)
    lean = _examples_lean(old, new)
    if turned and old.has_fixed_scores:
        raise StudioError(
            f"{old.name} is computed by a fixed rule, from “{first.low}” up to “{first.high}”, "
            "so its ends cannot change places. A negative weight means a liking for the low end."
        )
    if turned and lean > 0:
        new = replace(new, low_examples=new.high_examples, high_examples=new.low_examples)
    elif lean < 0 and not reworded:
        new = replace(new, low=new.high, high=new.low)
        turned = True

    if new.question == old.question and (turned or old.question == default_question(old.high)):
        new = replace(new, question=default_question(new.high))
    if turned and new.name == old.name:  # Charts show the name alone, with "more" and "less".
        name = old.name.removesuffix(REVERSED)
        new = replace(new, name=name + REVERSED if name == old.name else name)
    return new


def check_imported(features: Sequence[Feature]) -> None:
    """Refuse a built-in or catalogue feature whose descriptions alone were swapped in a file."""
    for feature in features:
        for original in stock(feature.model):
            if original.key == feature.key and _are_swapped(original, feature):
                raise StudioError(
                    f"The low and high ends of {feature.name!r} are swapped, but its scores would "
                    f"still rise towards “{original.high}”. Swap them back."
                )
