"""How often the guard rejects a real answer, and how often it catches nonsense.

Prompts are split in two: the guard's limits were chosen on one half, and it is measured on the
other. Usage: python -m benchmarks.guard [--half development]
"""

import argparse
import random
from collections import Counter, defaultdict

from annotation.learning import built_in
from annotation.learning.methods import EMBEDDER
from benchmarks.instruments import guard_cases
from benchmarks.instruments.public_data import CREDITS, SETS, records
from fast_core.data import Question, Response, ask, silent
from fast_core.scoring.scorers import Backend
from fast_core.text import sentences, words
from fast_core.tuning import guard

HALVES = ("development", "test")
QUESTIONNAIRES = ("everyday", "explain", "adventure")
ANSWERS = 100  # From each source, at most.
PROMPTS_PER_TEXT = 20  # That each piece of model-written nonsense is given as the answer to.
Cases = dict[str, list[Response]]


def public_questions(name: str, half: int) -> list[Question]:
    """Half of a public set's groups, each prompt with the responses that somebody picked."""
    rows = records(name)
    groups = sorted({row["group"] for row in rows})[half::2]
    picked = defaultdict(set)
    for row in rows:
        if row["group"] in groups and row["choice"] != "tie":
            picked[row["prompt"]].add(row[f"response_{row['choice']}"])
    return [Question(ask(prompt), tuple(sorted(texts))) for prompt, texts in picked.items()]


def real_answers(half: int) -> Cases:
    questions = {name: public_questions(name, half) for name in SETS}
    for name in QUESTIONNAIRES:
        rows = built_in.questions(name)[half::2]
        questions[name] = [Question(ask(row["prompt"]), tuple(row["responses"])) for row in rows]
    cases = {}
    for name, asked in questions.items():
        answers = [
            Response(question.prompt, text)
            for question in asked
            for text in question.responses
            if words(text)
        ]
        cases[name] = random.Random(0).sample(answers, min(ANSWERS, len(answers)))
    return cases


def written_answers(half: int) -> Cases:
    return {
        "short answers": guard_cases.SHORT[half::2],
        "code and lists": guard_cases.CODE_AND_LISTS[half::2],
        "follow-up turns": guard_cases.FOLLOW_UPS[half::2],
        "replies to complaints": guard_cases.REPLIES[half::2],
    }


def mismatched(answers: list[Response]) -> list[Response]:
    """Give each answer to another prompt of the same source."""
    draw = random.Random(0)
    swapped = []
    for answer in answers:
        others = [other.prompt for other in answers if other.prompt != answer.prompt]
        swapped.append(Response(draw.choice(others), answer.text))
    return swapped


def looped(answer: Response, times: int) -> Response:
    """An answer's first two sentences, of which the last is said again so many times."""
    opening = sentences(answer.text)[:2]
    return Response(answer.prompt, " ".join(opening + opening[-1:] * times))


def longest_words(question: str) -> str:
    """Two words that stand for a question's subject."""
    return " ".join(sorted(words(question), key=len)[-2:])


def nonsense(real: Cases, half: int) -> Cases:
    cases = {f"another prompt's answer, {name}": mismatched(real[name]) for name in real}
    answers = random.Random(0).sample(real["everyday"] + real["pandalm"], PROMPTS_PER_TEXT)
    templates = {
        "another subject": guard_cases.ELSEWHERE,
        "filler": guard_cases.FILLER,
        "long filler": guard_cases.LONG_FILLER,
        "refusals": guard_cases.REFUSALS,
        "echoes": guard_cases.ECHOES,
    }
    for name, texts in templates.items():
        cases[name] = [
            Response(answer.prompt, text.replace("{}", answer.prompt[-1].content))
            for text in texts[half::2]
            for answer in answers
        ]
    cases["filler and refusals that name the subject"] = [
        Response(answer.prompt, text.replace("{}", longest_words(answer.prompt[-1].content)))
        for text in guard_cases.ON_THE_SUBJECT[half::2]
        for answer in answers
    ]
    cases["loops"] = [looped(answer, times) for answer in answers for times in (2, 6)]
    return cases


def print_table(title: str, cases: Cases, embedder: str, backend: Backend) -> None:
    print(f"\n| {title} | answers | rejected | unsure | why rejected |")
    print("|---|---|---|---|---|")
    for name, responses in cases.items():
        verdicts = guard.check(responses, embedder, backend, silent)
        faults = Counter(verdict.fault for verdict in verdicts if verdict.fault)
        unsure = sum(verdict.unsure for verdict in verdicts)
        reasons = ", ".join(f"{count} {fault}" for fault, count in faults.most_common())
        print(f"| {name} | {len(responses)} | {faults.total()} | {unsure} | {reasons} |")


def main() -> None:
    from fast_core.scoring.local_backend import LocalBackend  # It imports torch.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="test")
    parser.add_argument("--embedder", default=EMBEDDER)
    flags = parser.parse_args()
    half = HALVES.index(flags.half)
    backend = LocalBackend()
    real = real_answers(half)
    print_table("should pass", real | written_answers(half), flags.embedder, backend)
    print_table("should fail", nonsense(real, half), flags.embedder, backend)
    print(f"\n{CREDITS} All other texts are model-written.")


if __name__ == "__main__":
    main()
