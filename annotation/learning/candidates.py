"""Have the model write varied responses for prompts that came without enough to compare."""

from annotation.learning.score_cache import part_of
from annotation.workspace import Work
from fast_core.data import Decoding, Row
from fast_core.scoring.measured import whole_sentences
from fast_core.tuning.ranking import steer
from storage import importing, questions

LENGTHS = ("very brief, one short sentence", "long and thorough")
MANNERS = (
    ("casual and chatty", "formal and impersonal"),
    ("flowing prose with no list", "a bulleted list"),
    ("plain and free of jargon", "technical, with precise terms"),
)
DECODING = Decoding(max_tokens=160, temperature=0.9, top_k=40, top_p=0.9)
PROMPTS_PER_SAVE = 8


def write_missing(work: Work, fewer_than: int = 1) -> int:
    """Write four responses for each prompt that has fewer than so many, and return how many prompts that was."""
    space = work.space
    bare = [question for question in space.questionnaire.questions if len(question.responses) < fewer_than]
    for start in range(0, len(bare), PROMPTS_PER_SAVE):
        part = bare[start : start + PROMPTS_PER_SAVE]
        # Each length is crossed with both ends of one manner, and the manner changes from prompt to prompt.
        hinted = [
            steer(question.prompt, [length, manner])
            for number, question in enumerate(part, start)
            for length in LENGTHS
            for manner in MANNERS[number % len(MANNERS)]
        ]
        progress = part_of(work.report, start, len(part), len(bare))
        samples = work.call("sample_many", work.model, hinted, DECODING, space.settings.seed + start, report=progress)
        texts = [whole_sentences(sample) for sample in samples]
        rows = [
            Row(question.prompt, tuple(dict.fromkeys([*question.responses, *texts[4 * i : 4 * i + 4]])))
            for i, question in enumerate(part)
        ]
        with space.importing:
            importing.add_rows(space.study, rows, f"{work.model} on {work.device_of(work.model)} (model-written)")
            space.questionnaire = questions.load(space.study)
    return len(bare)
