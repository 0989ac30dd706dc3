"""An entailment model: given a text, how sure it is that a statement holds."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from fast_core.data import Machine, Progress, Rated, Report

MAX_TOKENS = 160  # Of a text with its statement. Time grows with it, for every feature.
PAIRS_AT_ONCE = {"cpu": 32, "mps": 32, "cuda": 256}


class Classifier:
    def __init__(self, name: str, machine: Machine, local_files_only: bool = False) -> None:
        self._batch_size = PAIRS_AT_ONCE[machine.device]
        self._tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=local_files_only)
        self._network = AutoModelForSequenceClassification.from_pretrained(
            name, local_files_only=local_files_only, use_safetensors=True, dtype=torch.float32
        ).to(machine.device)

    @torch.inference_mode()
    def log_odds(self, texts: Sequence[str], statements: Sequence[str], report: Report) -> Rated:
        """The log-odds that each text entails each statement, with a row for each text."""
        values = np.zeros((len(texts), len(statements)), dtype=np.float32)
        cut = np.zeros(len(texts), dtype=bool)
        # Texts of like length share a batch, so that little of it is padding.
        cells = np.array(sorted(np.ndindex(values.shape), key=lambda cell: len(texts[cell[0]])))
        entailment = self._network.config.label2id["entailment"]
        for start in range(0, len(cells), self._batch_size):
            report(Progress("Scoring responses", start, len(cells)))
            rows, columns = cells[start : start + self._batch_size].T
            batch = self._tokenizer(
                [texts[row] for row in rows],
                [statements[column] for column in columns],
                truncation=True,
                max_length=MAX_TOKENS,
                padding=True,
                return_tensors="pt",
            )
            logits = self._network(**batch.to(self._network.device)).logits.cpu().numpy()
            values[rows, columns] = logits[:, entailment] - logits[:, 1 - entailment]
            cut[rows[[bool(pair.overflowing) for pair in batch.encodings]]] = True
        return Rated(values, cut)
