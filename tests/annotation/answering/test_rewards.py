import pytest

from annotation import Studio, StudioError
from annotation.answering import previews
from annotation.answering.rewards import GuardedReward, Ratings, Snapshot
from fast_core.data import Message, Response, ask

TEA = "How do I make tea?"
SHORT = "Steep the tea leaves in hot water."
LONG = (
    "Bring fresh water to the boil, and warm the pot with a little of it. Add a spoon of tea "
    "leaves for each cup, pour the water over them, and leave the pot to stand for four minutes "
    "before you strain the tea into cups and add milk or lemon."
)
NONSENSE = ["Tax returns are due.", TEA, "", "Steep the tea. " * 4]


@pytest.fixture
def asked():
    return []


@pytest.fixture
def unscored(asked):
    """A reward that notes in `asked` what it is to rate."""

    def rate(responses):
        asked.extend(responses)
        return Ratings([0.5] * len(responses), [None] * len(responses))

    return GuardedReward(Snapshot(reward=None, scored_by=""), rate)


def said(role, content):
    return {"role": role, "content": content}


def test_strings_and_messages_are_read_alike(unscored, asked):
    conversation = [said("system", "Be kind."), said("user", TEA)]
    with_tool = [{"role": "assistant", "tool_calls": []}, said("tool", "7"), said("assistant", "B")]
    assert unscored(prompts=[TEA, conversation], completions=["A", with_tool], step=1) == [0.5, 0.5]
    system = Message("system", "Be kind.")
    assert asked == [Response(ask(TEA), "A"), Response((system, *ask(TEA)), "B")]
    assert unscored(prompts=[], completions=[]) == []


@pytest.mark.parametrize(
    ("prompts", "completions", "words"),
    [
        ([TEA], ["A", "B"], "1 prompt and 2 completions"),
        ("ab", "cd", "`prompts` must be a list"),
        ([TEA], None, "`completions` must be a list"),
        ([TEA], [[1, 2]], r"completions\[0\] must be a string"),
        ([said("user", TEA)], ["A"], r"prompts\[0\] must be a string"),
        ([[said("user", [{"type": "image"}])]], ["A"], r"prompts\[0\] must be a string"),
        ([TEA, []], ["A", "B"], r"prompts\[1\] has no text"),
        ([TEA], [[said("user", "A")]], "no message with the role 'assistant'"),
    ],
)
def test_bad_input_is_named(unscored, prompts, completions, words):
    with pytest.raises(StudioError, match=words):
        unscored(prompts=prompts, completions=completions)


def test_the_reward_follows_the_person_through_the_app_and_without_it(
    counted, label, brief, serve, no_work_ahead, lent_worker
):
    study = counted.study
    ada = label(counted, "Ada", 12, brief)
    features = counted.analyse(counted.client()).scored.features
    completions = [SHORT, LONG, *NONSENSE]
    prompts = [TEA] * len(completions)

    def stored():
        return [study.rows(f"SELECT count(*) FROM {table}") for table in ("scores", "embeddings")]

    before = stored()
    serve(counted)
    with Studio(study.folder) as studio:
        reward = studio.reward("Ada")
        values = reward(prompts=prompts, completions=completions)
        short, long, *nonsense = values
        assert 1 > short > long > 0 > max(nonsense)
        assert {type(value) for value in values} == {float}
        assert (reward.rated, len(reward.rejected), reward.rejected.total()) == (6, 4, 4)
        assert reward.scored_by.startswith("measured; guard (sentence-transformers/")
        [okay] = reward(prompts=[TEA], completions=["Okay."])
        assert long > okay > 0

        length = next(feature.key for feature in features if feature.measure == "length")
        previews.set_sliders(study, ada, {length: previews.SLIDER_LIMIT})
        short, long, *_ = studio.reward("Ada")(prompts=prompts, completions=completions)
        assert long > short

        serve.stop()
        assert stored() == before
        counted.close()
        assert reward(prompts=prompts, completions=completions) == pytest.approx(values)
    with pytest.raises(StudioError, match="has been closed"):
        reward(prompts=prompts, completions=completions)


def test_a_trl_trainer_takes_a_step_on_the_reward(
    toy_space, label, toy, toy_embedder, lent_worker, tmp_path
):
    import torch
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    label(toy_space, "Ada", 8)
    toy_space.close()
    prompts = [{"prompt": [said("user", question)]} for question in (TEA, "Why do cats purr?")]
    arguments = GRPOConfig(
        str(tmp_path / "run"),
        max_steps=1,
        per_device_train_batch_size=8,
        num_generations=4,
        max_completion_length=12,
        learning_rate=1e-2,
        use_cpu=True,
        bf16=False,
        report_to=[],
        save_strategy="no",
    )
    with Studio(toy_space.study.folder, embedder=toy_embedder) as studio:
        reward = studio.reward("Ada")
        trainer = GRPOTrainer(
            toy, reward_funcs=reward, args=arguments, train_dataset=Dataset.from_list(prompts)
        )
        before = {name: value.detach().clone() for name, value in trainer.model.named_parameters()}
        trainer.train()

    assert reward.rated == 8
    assert trainer.state.log_history[-1]["rewards/fast_studio_reward/std"] > 0
    for name, value in trainer.model.named_parameters():
        assert not torch.equal(value, before[name]), name
