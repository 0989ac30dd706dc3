"""The catalogue's features that the everyday questionnaire gets, with and without the cue words."""

from unittest.mock import patch

import numpy as np

from annotation.learning import built_in
from annotation.learning.methods import QUICK_EMBEDDER
from fast_core.data import Question
from fast_core.discovery import first_round, validation
from fast_core.scoring.local_backend import LocalBackend


def main() -> None:
    questions = [
        Question(row.prompt, row.responses) for row in built_in.unlabelled_rows("everyday")
    ]
    method = first_round.Method(QUICK_EMBEDDER, "catalogue", scorer="embedding")
    backend = LocalBackend()

    def names() -> list[str]:
        found = first_round.discover(questions, method, backend).features
        return [feature.name for feature in found if feature.source == "catalogue"]

    print("With the cue words:", names())
    with patch.object(validation, "validated", lambda features, *_: np.ones(len(features), bool)):
        print("Without them:", names())


if __name__ == "__main__":
    main()
