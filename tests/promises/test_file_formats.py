"""The heart of docs/file-formats.md, from `import` to `export`."""

import csv
import gzip
import json

import pytest

BIRD = {"annotator": "Ann", "prompt": "Name a bird."}
WREN = BIRD | {"response_a": "Wren.", "response_b": "Cod.", "choice": "a"}
ROWS = [
    WREN,
    {
        "annotator": "Ann",
        "prompt": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Name a tree."},
        ],
        "responses": ["Oak.", "Elm.", "Ash."],
        "chosen_index": 2,
        "group": "trees",
        "comment": "Ünïcode ✓",
    },
    BIRD | {"response_a": "=1+1", "response_b": "", "choice": "tie"},
    BIRD | {"response_a": "007", "response_b": "None", "choice": "both_bad"},
    BIRD | {"response_a": " two\r\nlines ", "response_b": "[1]", "choice": "skip"},
]


def turn(role, content):
    return {"role": role, "content": content}


def holds(rows, expected):
    return len(rows) == len(expected) and all(
        row.items() >= wanted.items() for row, wanted in zip(rows, expected, strict=True)
    )


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def add(command, study, tmp_path):
    """add(text or rows, *flags) imports them from a file whose extension says nothing."""

    def add_file(content, *flags, status=0):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / "rows.dat").write_text(text, "utf-8")
        return command("import", tmp_path / "rows.dat", "--study", study, *flags, status=status)

    return add_file


@pytest.mark.parametrize(
    ("extension", "start"),
    [
        ("jsonl", b"{"),
        ("json", b"["),
        ("csv", b"\xef\xbb\xbfannotator,"),
        ("tsv", b"\xef\xbb\xbfannotator\t"),
        ("jsonl.gz", b"\x1f\x8b"),
        ("csv.gz", b"\x1f\x8b"),
        ("parquet", b"PAR1"),
        ("xlsx", b"PK"),
    ],
)
def test_exported_labels_come_back_the_same(add, command, exported, study, extension, start):
    add(ROWS)
    file = study.with_name(f"labels.{extension}")
    command("export", file, "--study", study)
    assert file.read_bytes().startswith(start)
    command("import", file, "--study", study.with_name("copy"))
    assert holds(exported(study.with_name("copy")), ROWS)


@pytest.mark.parametrize(
    "content",
    [
        "Rater;Question;Answer 1;Answer 2;Winner\nAnn;Name a bird.;Wren.;Cod.;1",
        [BIRD | {"left": "Wren.", "right": "Cod.", "vote": "left"}],
        [BIRD | {"completions": ["Wren.", "Cod."], "label": "Wren."}],
        [BIRD | {"chosen": "Wren.", "rejected": "Cod."}],
        [
            {
                "annotator": "Ann",
                "chosen": "\n\nHuman: Name a bird.\n\nAssistant: Wren.",
                "rejected": "\n\nHuman: Name a bird.\n\nAssistant: Cod.",
            }
        ],
        [
            {
                "judge": "Ann",
                "conversation_a": [turn("user", "Name a bird."), turn("assistant", "Wren.")],
                "conversation_b": [turn("user", "Name a bird."), turn("assistant", "Cod.")],
                "winner": "model_a",
            }
        ],
        "user,prompt,response_a,response_b,winner_model_a,winner_model_b,winner_tie\n"
        "Ann,Name a bird.,Wren.,Cod.,1,0,0",
    ],
    ids=["aliases", "sides", "list", "chosen", "transcript", "arena", "flat arena"],
)
def test_other_shapes_give_the_same_label(add, exported, study, content):
    add(content)
    assert holds(exported(study), [WREN])


@pytest.mark.parametrize(
    "content", ["Name a bird.\nName a town.", '["Name a bird.","Name a town."]']
)
def test_prompts_may_come_alone(add, exported, study, content):
    add(content)
    prompts = [row["prompt"] for row in exported(study, "questions")]
    assert prompts == ["Name a bird.", "Name a town."]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (
            "annotator,Frage,response_a,response_b,Urteil\nAnn,Name a bird.,Wren.,Cod.,a",
            ["--column", "prompt=Frage", "--column", "choice=Urteil"],
        ),
        ([WREN | {"choice": 0}], ["--choice", "0=a", "--choice", "1=b"]),
        ([WREN, {"annotator": "Ann", "choice": "a"}], ["--skip-bad-rows"]),
    ],
    ids=["column", "choice", "skip-bad-rows"],
)
def test_a_refused_file_imports_nothing_until_a_flag_mends_it(add, exported, study, content, flags):
    add(content, status=1)
    assert not study.exists()
    add(content, *flags)
    assert holds(exported(study), [WREN])


def test_a_preview_imports_nothing(add, study):
    assert "Wren." in add(ROWS, "--preview").out
    assert not study.exists()


def test_the_last_import_has_the_last_word(add, exported, study):
    for choice in "aba":
        add([WREN | {"choice": choice}])
        assert holds(exported(study), [WREN | {"choice": choice}])


def test_preferences_are_in_the_form_that_trl_loads(add, exported, study):
    add(ROWS)
    bird = [turn("user", "Name a bird.")]
    tree = ROWS[1]["prompt"]
    assert holds(
        exported(study, "preferences"),
        [
            {
                "prompt": prompt,
                "chosen": [turn("assistant", chosen)],
                "rejected": [turn("assistant", rejected)],
                "annotator": "Ann",
            }
            for prompt, chosen, rejected in [
                (bird, "Wren.", "Cod."),
                (tree, "Ash.", "Oak."),
                (tree, "Ash.", "Elm."),
            ]
        ],
    )


def test_a_csv_file_guards_formulas_and_notes_that_it_did(add, command, study):
    add(ROWS)
    file = study.with_name("labels.csv.gz")
    command("export", file, "--study", study)
    with gzip.open(file, "rt", encoding="utf-8-sig", newline="") as text:
        rows = list(csv.DictReader(text))
    assert rows[2]["response_a"] == "'=1+1"
    assert json.loads(rows[2]["fast_studio_cells"])["response_a"] == "guarded"
    assert json.loads(rows[1]["fast_studio_cells"])["responses"] == "json"


@pytest.mark.parametrize("name", ["builtin:adventure", "builtin:explain"])
def test_the_built_in_studies_come_with_labels(command, exported, study, name):
    command("import", name, "--study", study)
    assert len(exported(study)) >= 100
