"""The small models that read a text and write none: the embedder and the entailment model."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from fast_core.data import Machine, Progress, Rated, Report
from fast_core.text import sentences

MAX_SENTENCES = 64
TEXTS_PER_REPORT = 64
SENTENCES_AT_ONCE = {"cpu": 16, "mps": 16, "cuda": 256}

MAX_PAIR_TOKENS = 160  # Of a text with its statement. Time grows with it, for every feature.
PAIRS_AT_ONCE = {"cpu": 8, "mps": 32, "cuda": 256}


class Embedder:
    def __init__(self, name: str, machine: Machine, local_files_only: bool = False) -> None:
        self._batch_size = SENTENCES_AT_ONCE[machine.device]
        self.network = SentenceTransformer(
            name,
            device=machine.device,
            local_files_only=local_files_only,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )

    def embed(self, texts: Sequence[str], report: Report) -> Rated:
        vectors = np.zeros((len(texts), self.network.get_embedding_dimension()), dtype=np.float32)
        cut = np.zeros(len(texts), dtype=bool)
        for start in range(0, len(texts), TEXTS_PER_REPORT):
            report(Progress("Reading texts", start, len(texts)))
            batch = slice(start, start + TEXTS_PER_REPORT)
            vectors[batch], cut[batch] = self._embed_batch(texts[batch])
        return Rated(vectors, cut)

    def _embed_batch(self, texts: Sequence[str]) -> tuple[list[np.ndarray], list[bool]]:
        """Return each text's vector, and whether any of it went unread."""
        split_texts = [sentences(text) or [text] for text in texts]
        kept_sentences = [_evenly_spaced(split) for split in split_texts]
        distinct = list(dict.fromkeys(chain.from_iterable(kept_sentences)))
        row_of_sentence = {sentence: row for row, sentence in enumerate(distinct)}
        embeddings = self.network.encode(
            distinct,
            batch_size=self._batch_size,
            normalize_embeddings=True,
            show_progress_bar=False,
        )
        tokenised = self.network.tokenizer(distinct, verbose=False)["input_ids"]
        lengths = np.array([len(tokens) or 1 for tokens in tokenised])  # Weights, so never all 0.

        vectors = []
        cut = []
        for split, kept in zip(split_texts, kept_sentences, strict=True):
            rows = [row_of_sentence[sentence] for sentence in kept]
            vectors.append(np.average(embeddings[rows], axis=0, weights=lengths[rows]))
            cut.append(len(kept) < len(split) or lengths[rows].max() > self.network.max_seq_length)
        return vectors, cut


def _evenly_spaced(split: list[str]) -> list[str]:
    """Keep up to `MAX_SENTENCES`. Spread out, they stand for an article better than its opening."""
    positions = np.linspace(0, len(split) - 1, min(len(split), MAX_SENTENCES))
    return [split[index] for index in positions.round().astype(int)]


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
                max_length=MAX_PAIR_TOKENS,
                padding=True,
                return_tensors="pt",
            )
            logits = self._network(**batch.to(self._network.device)).logits.cpu().numpy()
            values[rows, columns] = logits[:, entailment] - logits[:, 1 - entailment]
            cut[rows[[bool(pair.overflowing) for pair in batch.encodings]]] = True
        return Rated(values, cut)
