"""Notice labels in a column that is not being read, so that an import never loses them silently."""

import re
from collections.abc import Mapping, Sequence

from fast_core.data import Row
from fast_core.errors import StudioError
from storage.files.choices import word_label
from storage.files.columns import Layout, column_option
from storage.files.table import Record, is_blank, quote

_LABEL_WORD = re.compile(
    r"\b(label(s|ed|led)?|choices?|chosen?|win(s|ner)?|won|pref(s|er\w*)?|vot(es?|ed)|pick(ed)?|better|best"
    r"|verdict|ratings?|rank(s|ings?)?|scores?|decision|select(ed|ion)|judge?ments?|annotations?|favou?rite)\b"
)
_EXPORT_EXTRAS = ("reason", "seconds", "labelled_at", "simulated", "worker_id")
_VALUES_KEPT = 12


def suggests_labels(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\d_]", " ", name).casefold()
    return bool(_LABEL_WORD.search(words)) and "labelled at" not in words


class StrayLabels:
    def __init__(self, header: Sequence[str], layout: Layout, corrections: Mapping[str, str]) -> None:
        # Someone who has named the choice column, or switched it off, has settled the matter.
        settled = layout.ignored & {"chosen", "chosen_index", "winner_a"} or "choice" in corrections
        used = {*layout.columns.values(), *_EXPORT_EXTRAS}
        self._choice = layout.columns.get("choice", "")
        self._values: dict[str, set[str]] = {name: set() for name in header if not (settled or name in used)}

    def see(self, record: Record) -> None:
        for name, values in self._values.items():
            if len(values) < _VALUES_KEPT and not is_blank(value := record.get(name)):
                values.add(str(value)[:40])

    def check(self, rows: Sequence[Row]) -> None:
        labelled = any(row.choice for row in rows)
        compared = any(len(row.responses) > 1 for row in rows)
        # Two unrecognised columns beside the labels may well be the responses.
        maybe_compared = compared or sum(map(bool, self._values.values())) > 2
        for name, values in self._values.items():
            if not values:
                continue
            by_name = suggests_labels(name)
            by_values = sum(word_label(value) is not None for value in values) > len(values) / 2
            only_labels = not labelled and ((by_name and compared) or (by_values and maybe_compared))
            if only_labels or (by_name and by_values):
                examples = ", ".join(map(quote, sorted(values)[:3]))
                raise StudioError(
                    f"the column {quote(name)} looks like labels ({examples}) but would not be read. "
                    f"Read it with {column_option('choice', name)}, "
                    f"or leave it out with {column_option('choice', self._choice)}."
                )
