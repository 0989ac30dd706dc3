"""Put a person's taste in the prompt, which works with any model and needs no training."""

from collections.abc import Sequence

from fast_core.data import Message, Prompt, Response, prompt_text
from fast_core.features import CONTENT, predicate
from fast_core.scoring.scorers import template


def instructions(preferences: Sequence[str], which: str) -> str:
    """Ask for a style in `which` answer, "your" or "every", and for content only where it fits."""
    style = [preference for preference in preferences if not preference.startswith(CONTENT)]
    content = [
        predicate(preference) for preference in preferences if preference.startswith(CONTENT)
    ]
    sentences = [f"Make {which} answer {'; '.join(style)}."] if style else []
    if content:
        sentences.append(
            template("taste-content").format(preferences=CONTENT + " and ".join(content))
        )
    return " ".join(sentences)


def system_prompt(
    preferences: Sequence[str], examples: Sequence[Response] = (), statements: Sequence[str] = ()
) -> str:
    """A person's taste, any examples of it, and their own statements as they wrote them."""
    parts = []
    if preferences:
        parts.append(template("taste").format(preferences=instructions(preferences, "every")))
    if examples:
        shown = [f"Question: {prompt_text(one.prompt)}\nAnswer: {one.text}" for one in examples]
        parts.append(template("taste-examples").format(examples="\n\n".join(shown)))
    if statements:
        # Unquoted, a small model takes "I'm vegetarian" to be about itself.
        listed = "\n".join(f'- "{statement}"' for statement in statements)
        parts.append(template("taste-statements").format(statements=listed))
    return "\n\n".join(parts)


def with_style(
    prompt: Prompt, preferences: Sequence[str], statements: Sequence[str] = ()
) -> Prompt:
    """Put the preferences after the caller's own system prompt, and before the conversation.

    An engine keeps what it has read of a prompt's start, so it reads them once for each person.
    """
    if not (preferences or statements):
        return prompt
    opening = 0
    while opening < len(prompt) and prompt[opening].role == "system":
        opening += 1
    ours = system_prompt(preferences, statements=statements)
    instructions = [*(turn.content for turn in prompt[:opening]), ours]
    return (Message("system", "\n\n".join(instructions)), *prompt[opening:])
