"""Turn texts into vectors: the mean of their sentences' embeddings, so that a long text is read through."""

from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from fast_core.data import Machine, Progress, Rated, Report
from fast_core.scoring.measured import sentences

MAX_SENTENCES = 64
TEXTS_PER_REPORT = 64


class Embedder:
    def __init__(self, name: str, machine: Machine, local_files_only: bool = False) -> None:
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
            parts: dict[int, list[str]] = {}
            for row in range(start, min(start + TEXTS_PER_REPORT, len(texts))):
                whole = sentences(texts[row]) or [texts[row]]
                # Evenly spaced sentences stand for an article better than its opening does.
                kept = np.linspace(0, len(whole) - 1, min(len(whole), MAX_SENTENCES)).round().astype(int)
                parts[row] = [whole[i] for i in kept]
                cut[row] = len(kept) < len(whole)
            distinct = list({sentence: None for part in parts.values() for sentence in part})
            encoded = self.network.encode(distinct, batch_size=16, normalize_embeddings=True, show_progress_bar=False)
            tokens = self.network.tokenizer(distinct, verbose=False)["input_ids"]
            position = {sentence: i for i, sentence in enumerate(distinct)}
            for row, part in parts.items():
                lengths = np.array([len(tokens[position[sentence]]) for sentence in part])
                vectors[row] = np.average(encoded[[position[s] for s in part]], axis=0, weights=lengths)
                cut[row] |= lengths.max() > self.network.max_seq_length
        return Rated(vectors, cut)
