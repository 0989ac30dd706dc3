"""Have the model write responses for prompts that came without enough to compare.

They differ in style by design: each is asked for another length or manner.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from annotation.runtime import tasks
from annotation.runtime.live_study import LiveStudy
from annotation.runtime.worker import ModelClient
from fast_core.data import Decoding, Prompt, Report, Row, part_of, prompt_text
from fast_core.errors import StudioError
from fast_core.text import counted
from fast_core.tuning import prompting
from storage import importing

LENGTHS = ("brief, one or two sentences", "detailed")
MANNERS = (
    ("casual and chatty", "formal and impersonal"),
    ("flowing prose with no list", "a bulleted list"),
    ("plain and free of jargon", "technical, with precise terms"),
)
EACH = 4  # Responses to a prompt: both lengths, crossed with both ends of one manner.
DECODING = Decoding(max_tokens=1_024)
PROMPTS_PER_SAVE = 8
TRIES = 2


@dataclass(frozen=True)
class Written:
    prompts: int
    model: str


class Unwritten(StudioError):
    """The model gave too few whole replies to some prompts. The other prompts' are stored."""


def _styled(prompt: Prompt, number: int) -> list[Prompt]:
    """The prompt in each of its styles. The manner changes from one prompt to the next."""
    manners = MANNERS[number % len(MANNERS)]
    return [prompting.with_style(prompt, preferences) for preferences in product(LENGTHS, manners)]


def _write(
    client: ModelClient, numbered: Sequence[tuple[int, Prompt]], seed: int, report: Report
) -> dict[Prompt, list[str]]:
    """Each prompt's whole replies, if at least two differ. Those with fewer are tried again."""
    written: dict[Prompt, list[str]] = {prompt: [] for _, prompt in numbered}
    for attempt in range(TRIES):
        lacking = [(number, prompt) for number, prompt in numbered if len(written[prompt]) < 2]
        if not lacking:
            break
        styled = [one for number, prompt in lacking for one in _styled(prompt, number)]
        samples = client.run(
            tasks.SampleMany(client.model, styled, DECODING, seed + attempt), report
        )
        for row, sample in enumerate(samples):
            texts = written[lacking[row // EACH][1]]
            if sample.finished and sample.text.strip() and sample.text not in texts:
                texts.append(sample.text)
    return {prompt: texts for prompt, texts in written.items() if len(texts) >= 2}


def write_missing(study: LiveStudy, client: ModelClient, fewer_than: int = 1) -> int:
    """Write responses for each prompt with fewer than so many, and count those prompts."""
    questionnaire = study.questionnaire
    questions = [questionnaire.questions[place] for place in questionnaire.in_study]
    bare = [question for question in questions if len(question.responses) < fewer_than]
    failed = []
    for start in range(0, len(bare), PROMPTS_PER_SAVE):
        batch = bare[start : start + PROMPTS_PER_SAVE]
        numbered = list(enumerate((question.prompt for question in batch), start))
        report = part_of(client.report, start, len(batch), len(bare))
        written = _write(client, numbered, study.settings.seed + start, report)
        failed += [question.prompt for question in batch if question.prompt not in written]
        with study.importing:
            # A question may have gone meanwhile, with its import.
            still_there = written.keys() & study.questionnaire.prompts
            rows = [
                Row(one.prompt, tuple(dict.fromkeys([*one.responses, *written[one.prompt]])))
                for one in batch
                if one.prompt in still_there
            ]
            importing.add_rows(study, rows, f"{client.model_and_device} (model-written)")
            study.reload_questionnaire()
    if failed:
        raise Unwritten(
            f"No responses were stored for {len(failed):,} of {counted(len(bare), 'prompt')}, "
            f"such as {prompt_text(failed[0])[:60]!r}: the replies of {client.model} were empty, "
            f"all alike, or cut off at {DECODING.max_tokens} tokens. Run `write` again, with "
            "another model if need be, or import responses."
        )
    return len(bare)
