-- Personalised answers that need no tuning, and what people make of them.

CREATE TABLE pool (
    prompt TEXT NOT NULL,  -- JSON, as in questions
    text TEXT NOT NULL,
    finished BOOLEAN NOT NULL,
    hint TEXT NOT NULL,  -- empty for the base model's plain answer
    model TEXT NOT NULL,
    device TEXT NOT NULL
);

CREATE TABLE corrections (person_id INTEGER NOT NULL, feature_key BIGINT NOT NULL, weight DOUBLE NOT NULL);

CREATE SEQUENCE trial_ids;
CREATE TABLE trials (
    id INTEGER NOT NULL DEFAULT nextval('trial_ids'),
    person_id INTEGER NOT NULL,
    prompt TEXT NOT NULL,
    answers TEXT[] NOT NULL,  -- left to right
    personal_index INTEGER NOT NULL,
    made_by TEXT NOT NULL,
    won DOUBLE,  -- 1 if the personalised answer was picked, 0.5 for a tie; null until answered
    created_at TIMESTAMP NOT NULL
);
