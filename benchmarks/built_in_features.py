"""Make the features that ship with the built-in questionnaires, by the default models on a CPU."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from annotation.learning import built_in
from annotation.learning.backend import CachingBackend
from annotation.runtime.options import Options
from benchmarks.instruments.studies import opened
from fast_core.data import Response

FOLDER = Path(__file__).parents[1] / "assets" / "questionnaires"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=Path, help="keep the studies in this folder")
    flags = parser.parse_args()
    for name in built_in.UNLABELLED:
        rows = built_in.unlabelled_rows(name)
        # Naming the route makes discovery run, where it would otherwise read these very files.
        with opened(flags.studies, name, rows, Options(discovery="model")) as space:
            client = space.client()
            features = space.analyse(client).scored.features
            proposed = [feature for feature in features if feature.source == "language model"]
            responses = [Response(row.prompt, text) for row in rows for text in row.responses]
            scores = CachingBackend(space.study, client).score(proposed, responses).values
            made = {
                "model": client.model,
                "device": client.machine.device,
                "features": [*map(asdict, proposed)],
                "scores": np.round(scores.T.astype(float), 2).tolist(),
            }
        (FOLDER / f"{name}-features.json").write_text(json.dumps(made) + "\n", "utf-8")
        print(f"{name}: {', '.join(feature.name for feature in proposed)}")


if __name__ == "__main__":
    main()
