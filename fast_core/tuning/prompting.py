"""Put a person's taste in the prompt, which works with any model and needs no training."""

from collections.abc import Sequence

from fast_core.data import Message, Prompt, Response, prompt_text
from fast_core.features import CONTENT, predicate
from fast_core.scoring.scorers import template


def instructions(wishes: Sequence[str], which: str) -> str:
    """Ask for a style in `which` answer, "your" or "every", and for content only where it fits."""
    style = [wish for wish in wishes if not wish.startswith(CONTENT)]
    content = [predicate(wish) for wish in wishes if wish.startswith(CONTENT)]
    sentences = [f"Make {which} answer {'; '.join(style)}."] if style else []
    if content:
        sentences.append(template("taste-content").format(wishes=CONTENT + " and ".join(content)))
    return " ".join(sentences)


def system_prompt(wishes: Sequence[str], examples: Sequence[Response] = ()) -> str:
    text = template("taste").format(wishes=instructions(wishes, "every"))
    if examples:
        shown = [f"Question: {prompt_text(one.prompt)}\nAnswer: {one.text}" for one in examples]
        text += "\n\n" + template("taste-examples").format(examples="\n\n".join(shown))
    return text


def with_style(prompt: Prompt, wishes: Sequence[str]) -> Prompt:
    """Put the wishes after the caller's own system prompt, and before the conversation.

    An engine keeps what it has read of a prompt's start, so it reads them once for each person.
    """
    if not wishes:
        return prompt
    opening = 0
    while opening < len(prompt) and prompt[opening].role == "system":
        opening += 1
    instructions = [*(turn.content for turn in prompt[:opening]), system_prompt(wishes)]
    return (Message("system", "\n\n".join(instructions)), *prompt[opening:])
