import pytest

from fast_core.errors import StudioError


def test_a_model_that_cannot_be_loaded_is_named_with_the_way_out(models, tmp_path):
    with pytest.raises(StudioError, match=f"{tmp_path.name}.*--model"):
        models.language_model(str(tmp_path))


def test_a_shrunken_memory_budget_is_reset(models, toy_model):
    full = toy_model.memory_budget.pass_tokens
    toy_model.memory_budget.share /= 2
    assert toy_model.memory_budget.pass_tokens < full
    models.reset_memory_budgets()
    assert toy_model.memory_budget.pass_tokens == full
