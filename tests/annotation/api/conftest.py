import json
from dataclasses import replace
from types import SimpleNamespace

import httpx
import openai
import pytest

from annotation.learning import built_in
from fast_core.models.engine import Server
from storage import people


@pytest.fixture
def app(counted, serve, no_work_ahead, faulty):
    """The counted study in front of a mock server, with a client of each kind."""
    counted.options = replace(counted.options, server=Server(faulty.url, "sage", "their-key"))
    site = serve(counted, origins=["https://shop.example"])
    key = people.chat_key(counted.study)
    address = f"{site.url}/v1"
    with (
        httpx.Client(base_url=address, headers={"authorization": f"Bearer {key}"}) as http,
        openai.OpenAI(base_url=address, api_key=key, max_retries=0) as client,
    ):

        def call(method, path, body=None, status=200):
            reply = http.request(
                method,
                path,
                content=body and json.dumps(body),
                headers={"content-type": "application/json"},
            )
            assert reply.status_code == status, reply.text
            return reply.json()

        yield SimpleNamespace(
            space=counted, site=site, key=key, http=http, client=client, call=call
        )


@pytest.fixture(scope="session")
def shortening():
    """Ten edits, each of which cuts a long answer down to its first sentence."""
    edits = []
    for question in built_in.questions("explain")[:10]:
        answer = max(question["responses"], key=len)
        messages = [{"role": "user", "content": question["prompt"]}]
        edits.append(
            {"messages": messages, "answer": answer, "edited": answer.split(". ")[0] + "."}
        )
    return edits
