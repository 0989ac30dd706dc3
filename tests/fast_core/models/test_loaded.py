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


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_model_too_large_to_load_is_not_blamed_on_the_network(models, monkeypatch, on_disk):
    def load(name, machine, local_files_only=False):
        if local_files_only and not on_disk:
            raise OSError("It is not in the cache.")
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.03 GB)")

    monkeypatch.setattr("fast_core.models.loaded.LanguageModel", load)
    monkeypatch.setattr("fast_core.models.downloading.download_size", lambda name: 0)
    with pytest.raises(StudioError, match="huge does not fit in this device's memory"):
        models.language_model("huge")
