"""A small assistant in the terminal, which learns how its user likes to be answered.

    fast-studio serve
    FAST_STUDIO_KEY=$(fast-studio key) python examples/assistant.py ada

Type a question, or one of: /good, /bad, /edit YOUR VERSION, /remember SOMETHING ABOUT YOU,
/profile, /forget.
"""

import os
import sys
from urllib.parse import quote

from openai import APIStatusError, OpenAI


class Assistant:
    def __init__(self, user: str) -> None:
        address = os.environ.get("FAST_STUDIO_URL", "http://127.0.0.1:7860")
        self.client = OpenAI(base_url=f"{address}/v1", api_key=os.environ["FAST_STUDIO_KEY"])
        self.user = user
        self.path = f"/users/{quote(user, safe='')}"
        self.messages: list = []

    def answer(self, question: str) -> str:
        asked = [*self.messages, {"role": "user", "content": question}]
        reply = self.client.chat.completions.create(model=self.user, messages=asked)
        text = reply.choices[0].message.content or ""
        self.messages = [*asked, {"role": "assistant", "content": text}]
        return text

    def send(self, **feedback: object) -> str:
        self.client.post(f"{self.path}/feedback", body=feedback, cast_to=object)
        return "Saved."

    def judge(self, **feedback: str) -> str:
        if not self.messages:
            return "Ask something first."
        *asked, last = self.messages
        return self.send(messages=asked, answer=last["content"], **feedback)

    def profile(self) -> str:
        profile = self.client.get(f"{self.path}/profile", cast_to=dict[str, object])
        likes = [f"You like: {liking['prefers']}" for liking in profile["likes"]]
        said = [f"You said: {statement['text']}" for statement in profile["statements"]]
        return "\n".join([profile["verdict"], *likes, *said])

    def reply_to(self, line: str) -> str:
        command, _, rest = line.partition(" ")
        match command:
            case "/good":
                return self.judge(thumb="up")
            case "/bad":
                return self.judge(thumb="down")
            case "/edit":
                return self.judge(edited=rest)
            case "/remember":
                return self.send(statement=rest)
            case "/profile":
                return self.profile()
            case "/forget":
                self.client.delete(self.path, cast_to=object)
                return "All that was known of you is erased."
        return self.answer(line)


if __name__ == "__main__":
    assistant = Assistant(sys.argv[1])
    for line in filter(None, map(str.strip, sys.stdin)):
        try:
            print(assistant.reply_to(line), flush=True)
        except APIStatusError as error:
            print(error.response.json()["error"]["message"], flush=True)
