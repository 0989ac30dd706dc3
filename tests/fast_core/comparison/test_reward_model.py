import pytest

from fast_core.comparison.plans import PLANS, Pick, Setting
from fast_core.comparison.reward_model import TunedReward
from fast_core.data import Response, ask, silent


@pytest.mark.parametrize(("lora", "chosen"), [(False, 1), (True, 1), (True, 0)])
def test_a_tuned_reward_model_learns_either_taste(backend, embedder, lora, chosen):
    backend.embed(embedder, [""], silent)  # Fetches it.
    picks = [
        Pick(ask(f"A {thing}."), (f"I flee from the {thing}.", f"I attack the {thing}."), chosen)
        for thing in ("door", "guard", "wolf", "gate")
    ]
    setting = Setting(model="", embedder=embedder, effort=PLANS["quick"].effort, seed=0)
    device = backend.models.machine.device
    reward = TunedReward(setting, picks, lora=lora, device=device, report=silent)

    unseen = [Response(ask("A troll."), text) for text in ("I run away.", "I strike it.")]
    rewards = reward.rate(unseen, backend)
    assert rewards[chosen] > rewards[1 - chosen]
    assert (reward.parameters < 1e6) == lora
