from dataclasses import replace

import pytest

from annotation.answering import answers, pool
from fast_core.data import ask
from fast_core.errors import StudioError


def test_every_route_answers_and_says_what_made_it(space, label, brief, toy):
    person = label(space, "Ada", 12, brief)
    client = space.client()
    analysis = space.analyse(client)
    typed = ask("How do I make tea?")

    def write(client, prompt, route=None):
        [answer] = answers.write(space.study, client, analysis, person, prompt, route)
        assert answer.text
        assert f"{client.model} on {client.machine}" in answer.caption
        return answer

    with pytest.raises(StudioError, match="no adapter yet"):
        write(client, typed, "adapter")
    assert write(client, pool.prompts(analysis.scored)[0]).route == "pool"
    steered = write(client, typed)
    assert steered.route == "steered"
    assert not steered.prompt_cut

    toy_client = replace(client, options=replace(space.options, model=toy))
    assert write(toy_client, typed, "best-of-n").route == "best-of-n"
    assert write(toy_client, ask("word " * 3000)).prompt_cut
