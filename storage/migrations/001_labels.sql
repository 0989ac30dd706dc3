-- Who was asked what, and what they chose. Ids of questions, responses and item sets come from content.
-- There are no indexes: DuckDB scans these columns quickly, and an index would slow every import.

CREATE TABLE settings (name TEXT NOT NULL, value TEXT NOT NULL);

CREATE SEQUENCE person_ids;
CREATE TABLE people (
    id INTEGER NOT NULL DEFAULT nextval('person_ids'),
    name TEXT NOT NULL,
    secret TEXT NOT NULL,
    role TEXT NOT NULL,    -- annotator, researcher
    origin TEXT NOT NULL,  -- joined, imported, simulated
    imported_as TEXT,      -- their `annotator` in files
    worker_id TEXT,
    consent TEXT,          -- the text that they agreed to
    room INTEGER NOT NULL DEFAULT 1,
    excluded BOOLEAN NOT NULL DEFAULT false,
    name_hidden BOOLEAN NOT NULL DEFAULT false,
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE questions (
    id BIGINT NOT NULL,
    prompt TEXT NOT NULL,  -- JSON: [[role, content], ...]
    group_name TEXT
);

CREATE TABLE responses (id BIGINT NOT NULL, question_id BIGINT NOT NULL, text TEXT NOT NULL, author TEXT);

-- Responses that came together in one row, and so are meant to be compared.
CREATE TABLE response_sets (id BIGINT NOT NULL, response_ids BIGINT[] NOT NULL);

CREATE SEQUENCE showing_ids;
CREATE TABLE showings (
    id BIGINT NOT NULL DEFAULT nextval('showing_ids'),
    person_id INTEGER NOT NULL,
    set_id BIGINT NOT NULL,          -- the same for any order of the same responses
    response_ids BIGINT[] NOT NULL,  -- left to right
    reason TEXT NOT NULL,            -- random, chosen, fixed, repeated, check, imported
    row_id BIGINT,                   -- an imported row's content id
    shown_at TIMESTAMP NOT NULL
);

-- Append-only: a change of mind or an undo is a new row.
CREATE SEQUENCE label_ids;
CREATE TABLE labels (
    id BIGINT NOT NULL DEFAULT nextval('label_ids'),
    person_id INTEGER NOT NULL,
    showing_id BIGINT NOT NULL,
    choice TEXT NOT NULL,  -- pick, tie, both_bad, skip, undone
    chosen_index INTEGER,
    comment TEXT NOT NULL,
    seconds DOUBLE,
    created_at TIMESTAMP NOT NULL
);

-- The last word on each showing.
CREATE VIEW standing_labels AS
SELECT l.*, s.set_id, s.response_ids, s.reason
FROM (
    SELECT * FROM labels QUALIFY row_number() OVER (PARTITION BY person_id, showing_id ORDER BY id DESC) = 1
) l
JOIN showings s ON s.id = l.showing_id AND s.person_id = l.person_id
WHERE l.choice <> 'undone';

-- One label per person and set of responses. Skipping a repeat leaves the earlier answer standing.
CREATE VIEW current_labels AS
SELECT * FROM standing_labels
WHERE reason <> 'check'
QUALIFY row_number() OVER (PARTITION BY person_id, set_id ORDER BY choice = 'skip', id DESC) = 1;
