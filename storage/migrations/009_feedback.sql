-- What belongs to one person. No table that others are served from holds any of it, and every
-- table here has a `person_id`, so that erasure reaches it.

-- Append-only, but for removal. Ids come from the labels' sequence, as a saved profile lists both.
CREATE TABLE feedback (
    id BIGINT NOT NULL DEFAULT nextval('label_ids'),
    person_id INTEGER NOT NULL,
    key BIGINT NOT NULL,     -- what it is about
    digest BIGINT NOT NULL,  -- all that it says
    kind TEXT NOT NULL,      -- edit, retry, pick, thumb, rating, statement
    ratings DOUBLE[] NOT NULL,
    statement TEXT,          -- apart from the long texts, which an answer need not read
    prompt TEXT NOT NULL,    -- JSON, as in questions
    answers TEXT[] NOT NULL,
    import_id INTEGER,
    kept TEXT,               -- JSON: an imported row's other columns
    created_at TIMESTAMP NOT NULL
);

-- The last word on each thing. No file overrules what the person said here.
CREATE VIEW current_feedback AS
SELECT * FROM feedback
QUALIFY row_number() OVER (PARTITION BY person_id, key ORDER BY import_id IS NULL DESC, id DESC) = 1;

CREATE TABLE feedback_scores (
    person_id INTEGER NOT NULL,
    feedback_id BIGINT NOT NULL,
    feature_keys BLOB NOT NULL,  -- little-endian int64
    scores BLOB NOT NULL         -- little-endian float32, a row for each answer
);

CREATE TABLE private_features (
    person_id INTEGER NOT NULL,
    features TEXT NOT NULL,    -- JSON
    feedback INTEGER NOT NULL  -- how much the person had given when these were looked for
);
