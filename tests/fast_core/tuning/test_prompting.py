from fast_core.data import Message, ask
from fast_core.tuning import prompting


def test_the_callers_system_prompt_and_whole_conversation_are_kept():
    conversation = (*ask("Hello."), Message("assistant", "Hi."), *ask("Tea?"))
    prompt = (Message("system", "You sell tea."), *conversation)
    system, *turns = prompting.with_style(prompt, ["brief"])
    assert system == Message("system", f"You sell tea.\n\n{prompting.system_prompt(['brief'])}")
    assert "every answer brief." in system.content
    assert turns == list(conversation)
    assert prompting.with_style(prompt, []) == prompt
