-- Comparisons of methods, and the key to people's models.

-- One method's work on one case. A benchmark that finds its key here does not do that work again.
CREATE TABLE benchmark_runs (
    key BIGINT NOT NULL,  -- from everything that decides the result
    person_id INTEGER,    -- null when it serves everybody
    result TEXT NOT NULL  -- JSON
);

-- The latest finished benchmark. It names people, so erasing anybody deletes it.
CREATE TABLE benchmark (results TEXT NOT NULL);

CREATE TABLE chat_key (key TEXT NOT NULL);
