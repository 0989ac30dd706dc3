"""A conversation with a person's model, in which they can teach it by what they do.

The conversation lives in this page's memory. It reaches the study only with feedback on it.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import gradio as gr

from annotation import users
from annotation.answering import adapters, answers, model_card
from annotation.answering.answers import Answerer, Comparison
from annotation.answering.writing import Answer, Writing
from annotation.display import person_charts
from annotation.display.templates import html
from annotation.labelling.standing import owes_consent
from annotation.learning import profiles
from annotation.pages.access import Site
from annotation.pages.widgets import drawn, heading, note, on, panel, plot, press
from annotation.runtime.wire import Event, Failed, Finished
from fast_core.data import MAX_STATEMENT, Feedback, Message, Prompt, ask
from fast_core.errors import StudioError
from storage import feedback
from storage.people import Person

ROUTES = [
    ("Best available", ""),
    ("My taste in the prompt", "steered"),
    ("My adapter", "adapter"),
    ("Best of 8", "best-of-n"),
]
NO_ADAPTER = "You have no adapter yet. Train one under Take it, or choose another route."
RETRY_TEMPERATURE = 0.8  # A second try has to differ from the first.
FEEDBACK_LISTED = 30
TITLE_LENGTH = 80


def as_written(
    events: Iterable[Event[Comparison]], with_question: bool = False
) -> Iterator[tuple[str, Comparison | None]]:
    """Draw two answers as they grow. Once they are whole, their comparison comes too."""
    drafted = False
    for event in events:
        if isinstance(event, Finished):
            yield html("answers.compared", event.result, with_question), event.result
        elif isinstance(event, Failed):
            yield note(event.message), None
        elif isinstance(event, Writing):
            drafted = True
            yield html("answers.drafts", event, with_question), None
        elif not drafted:  # The answers stay up while they are scored.
            yield html("answers.starting", event), None


@dataclass(frozen=True)
class Conversation:
    person_id: int
    prompt: Prompt  # Up to the last question.
    answer: str  # The one that it goes on from.
    second_try: str = ""  # While they choose between the two.

    @property
    def turns(self) -> Prompt:
        return (*self.prompt, Message("assistant", self.answer))


def _theirs(conversation: Conversation | None, person: Person) -> Conversation:
    """Somebody else may have signed in on this browser since the page was loaded."""
    if conversation is None or conversation.person_id != person.id:
        raise StudioError("Ask a question first.")
    return conversation


def _title(given: Feedback) -> str:
    if given.kind == "statement":
        return f"Your words: {given.prompt[0].content}"
    kind = given.kind.capitalize()
    if given.kind == "thumb":
        kind = "Thumb up" if given.ratings[0] > 0 else "Thumb down"
    return f"{kind}: {given.prompt[-1].content[:TITLE_LENGTH]}"


def build(site: Site, tab: gr.Tab) -> None:
    space = site.space
    heading("Ask anything", "See the ordinary answer beside the one written your way.")
    earlier = panel(elem_id="conversation")
    pair = panel(elem_id="answers")
    with gr.Column(visible=False) as reactions:
        panel(html("research.hint", "How was the answer that was written for you?"))
        with gr.Row():
            good, bad, retry, edit = (
                gr.Button(title, min_width=130)
                for title in ("Good answer", "Bad answer", "Try again", "Edit it")
            )
    with gr.Row(visible=False) as keeping:
        keep_first, keep_second = (
            gr.Button(f"Keep the {which}", min_width=180) for which in ("first", "second")
        )
    with gr.Column(visible=False) as editing:
        edited = gr.Textbox(label="The answer as you would like it", lines=5, max_lines=16)
        with gr.Row():
            save_edit = gr.Button("Save", variant="primary", min_width=130)
            cancel_edit = gr.Button("Cancel", min_width=130)
    learned = panel(elem_id="learned")
    prompt = gr.Textbox(label="Your question", placeholder="Why is the sky blue?", max_lines=8)
    with gr.Row():
        button = gr.Button("Answer it both ways", variant="primary", scale=2, min_width=220)
        afresh = gr.Button("Start over", visible=False, min_width=140)
    with gr.Accordion("Tell it about you, and see what it has kept", open=False):
        panel(
            html(
                "research.hint",
                "A conversation is kept only if you give feedback on it, and stays private.",
            )
        )
        words = gr.Textbox(
            label="In your own words", placeholder="I'm vegetarian.", max_length=MAX_STATEMENT
        )
        remember = gr.Button("Remember this")
        taught = gr.CheckboxGroup([], label="What it has kept", visible=False, elem_id="taught")
        forget = gr.Button("Remove what is ticked", visible=False)
    with gr.Accordion("Details: other routes, and a chart", open=False):
        route = gr.Radio(ROUTES, value="", label="Route", container=False)
        chart = plot("differences")
    state = gr.State(None)
    outputs = [state, earlier, pair, reactions, keeping, editing, edited, learned, prompt, afresh]
    outputs += [words, taught, forget, chart]

    def offering(controls: gr.Row | gr.Column | None) -> dict:
        return {one: type(one)(visible=one is controls) for one in (reactions, keeping, editing)}

    def listed(person: Person) -> dict:
        entries = feedback.entries(site.study, person.id)
        said = [entry.id for entry in entries if entry.kind == "statement"]
        done = [entry.id for entry in entries if entry.kind != "statement"][-FEEDBACK_LISTED:]
        given = feedback.whole(site.study, person.id, said + done)
        choices = [(_title(given[id_]), id_) for id_ in said + done[::-1] if id_ in given]
        return {
            taught: gr.CheckboxGroup(choices, value=[], visible=bool(choices)),
            forget: gr.Button(visible=bool(choices)),
        }

    def check_route(person: Person, chosen_route: str) -> None:
        """Refused by a toast, as a note would still be on the page once they had trained one."""
        if chosen_route == "adapter" and not (
            adapters.latest(site.study, person) or model_card.can_fold_now(space, person)
        ):
            raise StudioError(NO_ADAPTER)

    def store(person: Person, given: Feedback) -> None:
        if owes_consent(site.study.settings, person):
            raise StudioError("Not saved: the study asks for your consent first, under Pick.")
        users.give(space, person, given)

    def teach(person: Person, given: Feedback, saved: str) -> dict:
        store(person, given)
        with space.fitted_in_turn(person) as fitted:
            said = html("taste.learned", saved, profiles.describe(fitted), fitted.taste)
        return {learned: said} | listed(person)

    @site.handler("annotator")
    def compare_answers(
        person: Person, before: Conversation | None, text: str, chosen_route: str
    ) -> Iterator[dict]:
        asked = (before.turns if before and before.person_id == person.id else ()) + ask(text)
        answers.check_prompt(asked)
        check_route(person, chosen_route)
        events = answers.streamed(space, person, lambda own: own.compare(asked, chosen_route))
        yield offering(None) | {
            earlier: html("answers.turns", asked),
            pair: html("answers.starting"),
            learned: "",
            chart: drawn(None),
            afresh: gr.Button(visible=True),
        }
        for drawing, comparison in as_written(events):
            yield {pair: drawing}
            if comparison:
                differ = comparison.personal.text != comparison.base.text
                yield offering(reactions) | {
                    state: Conversation(person.id, asked, comparison.personal.text),
                    prompt: "",
                    chart: drawn(
                        person_charts.differences(comparison.differences) if differ else None
                    ),
                }

    def thumb(rating: float) -> Callable:
        @site.handler("annotator")
        def give_thumb(person: Person, conversation: Conversation | None) -> dict:
            now = _theirs(conversation, person)
            given = Feedback("thumb", now.prompt, (now.answer,), (rating,))
            return teach(person, given, f"Saved as a {'good' if rating > 0 else 'bad'} answer.")

        return give_thumb

    @site.handler("annotator")
    def try_again(
        person: Person, conversation: Conversation | None, chosen_route: str
    ) -> Iterator[dict]:
        now = _theirs(conversation, person)
        check_route(person, chosen_route)

        def write(own: Answerer) -> Answer:
            decoding = replace(own.decoding, temperature=RETRY_TEMPERATURE)
            own = replace(own, decoding=decoding, seed=secrets.randbits(31))
            return own.write(now.prompt, chosen_route)[0]

        def unchanged(why: str) -> dict:
            return offering(reactions) | {
                pair: html("answers.kept", "Your way", now.answer),
                learned: note(why),
            }

        events = answers.streamed(space, person, write)
        yield offering(None) | {pair: html("answers.two_tries", now.answer, ""), learned: ""}
        for event in events:
            if isinstance(event, Writing):
                yield {pair: html("answers.two_tries", now.answer, event.answers[0].text)}
            elif isinstance(event, Failed):
                yield unchanged(event.message)
            elif isinstance(event, Finished) and event.result.text == now.answer:
                yield unchanged("The model wrote the same again.")
            elif isinstance(event, Finished):
                new = event.result
                yield offering(keeping) | {
                    state: replace(now, second_try=new.text),
                    pair: html("answers.two_tries", now.answer, new.text, new.caption),
                }

    def go_on_from(person: Person, given: Feedback, title: str) -> dict:
        kept = given.answers[0]
        return (
            teach(person, given, "Saved.")
            | offering(reactions)
            | {
                state: Conversation(person.id, given.prompt, kept),
                pair: html("answers.kept", title, kept),
            }
        )

    def keeper(keeps_second: bool) -> Callable:
        @site.handler("annotator")
        def keep(person: Person, conversation: Conversation | None) -> dict:
            now = _theirs(conversation, person)
            if not now.second_try:
                raise StudioError("You have already kept one of those.")
            kept, discarded = (
                (now.second_try, now.answer) if keeps_second else (now.answer, now.second_try)
            )
            given = Feedback.preferring("retry", now.prompt, kept, discarded)
            return go_on_from(person, given, "The answer that you kept")

        return keep

    @site.handler("annotator")
    def start_editing(person: Person, conversation: Conversation | None) -> dict:
        return offering(editing) | {edited: _theirs(conversation, person).answer, learned: ""}

    @site.handler("annotator")
    def stop_editing(person: Person) -> dict:
        return offering(reactions)

    @site.handler("annotator")
    def keep_edit(person: Person, conversation: Conversation | None, text: str) -> dict:
        now = _theirs(conversation, person)
        users.check_answer("Your version", text, now.answer)
        return go_on_from(
            person, Feedback.preferring("edit", now.prompt, text, now.answer), "Your version"
        )

    @site.handler("annotator")
    def start_afresh(person: Person) -> dict:
        cleared = {state: None, earlier: "", pair: "", learned: "", chart: drawn(None)}
        return cleared | offering(None) | {afresh: gr.Button(visible=False)}

    @site.handler("annotator")
    def remember_words(person: Person, text: str) -> dict:
        store(person, users.statement(text))
        return listed(person) | {words: ""}

    @site.handler("annotator")
    def remove_ticked(person: Person, ticked: list[int]) -> dict:
        for feedback_id in ticked:
            feedback.remove(site.study, person.id, feedback_id)
        return listed(person) | {learned: ""}

    @site.handler("annotator")
    def read_ahead(person: Person) -> None:
        answers.read_ahead(space, person)

    @site.handler("annotator")
    def open_tab(person: Person) -> dict:
        answers.read_ahead(space, person)
        return listed(person)

    on([prompt.focus], read_ahead)
    on([tab.select], open_tab, outputs=[taught, forget])
    asking = gr.on(
        [button.click, prompt.submit],
        compare_answers,
        [state, prompt, route],
        outputs,
        show_progress="hidden",
    )
    retrying = press(retry, try_again, [state, route], outputs)
    press(good, thumb(1.0), [state], outputs)
    press(bad, thumb(-1.0), [state], outputs)
    press(keep_first, keeper(keeps_second=False), [state], outputs)
    press(keep_second, keeper(keeps_second=True), [state], outputs)
    press(edit, start_editing, [state], outputs)
    press(cancel_edit, stop_editing, outputs=outputs)
    press(save_edit, keep_edit, [state, edited], outputs)
    press(afresh, start_afresh, outputs=outputs, cancels=[asking, retrying])
    gr.on([remember.click, words.submit], remember_words, [words], outputs, show_progress="hidden")
    press(forget, remove_ticked, [taught], outputs)
