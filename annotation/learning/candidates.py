"""Have the model write varied responses for prompts that came without enough to compare."""

from itertools import product

from annotation.runtime import tasks
from annotation.runtime.client import ModelClient
from annotation.runtime.live_study import LiveStudy
from fast_core.data import Decoding, Prompt, Row, part_of
from fast_core.text import whole_sentences
from fast_core.tuning.ranking import steer
from storage import importing

LENGTHS = ("very brief, one short sentence", "long and thorough")
MANNERS = (
    ("casual and chatty", "formal and impersonal"),
    ("flowing prose with no list", "a bulleted list"),
    ("plain and free of jargon", "technical, with precise terms"),
)
EACH = 4  # Responses to a prompt: both lengths, crossed with both ends of one manner.
DECODING = Decoding(max_tokens=160, temperature=0.9, top_k=40, top_p=0.9)
PROMPTS_PER_SAVE = 8


def _hinted(prompt: Prompt, number: int) -> list[Prompt]:
    """The prompt with each of its hints. The manner changes from one prompt to the next."""
    manner = MANNERS[number % len(MANNERS)]
    return [steer(prompt, wishes) for wishes in product(LENGTHS, manner)]


def write_missing(study: LiveStudy, client: ModelClient, fewer_than: int = 1) -> int:
    """Write responses for each prompt with fewer than so many, and count those prompts."""
    questions = study.questionnaire.questions
    bare = [question for question in questions if len(question.responses) < fewer_than]
    for start in range(0, len(bare), PROMPTS_PER_SAVE):
        batch = bare[start : start + PROMPTS_PER_SAVE]
        prompts = []
        for number, question in enumerate(batch, start):
            prompts += _hinted(question.prompt, number)
        task = tasks.SampleMany(client.model, prompts, DECODING, study.settings.seed + start)
        samples = client.run(task, part_of(client.report, start, len(batch), len(bare)))

        rows = []
        for i, question in enumerate(batch):
            written = map(whole_sentences, samples[EACH * i : EACH * (i + 1)])
            distinct = dict.fromkeys([*question.responses, *written])
            rows.append(Row(question.prompt, tuple(distinct)))
        with study.importing:
            importing.add_rows(study, rows, f"{client.model_and_device} (model-written)")
            study.reload_questionnaire()
    return len(bare)
