-- What is computed from the labels and the texts.

CREATE TABLE feature_sets (
    version INTEGER NOT NULL,
    features TEXT NOT NULL,  -- JSON
    notes TEXT NOT NULL,     -- JSON: how it came about
    responses INTEGER,       -- how many the study held at discovery; null once a person has edited the set
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE scores (
    feature_key BIGINT NOT NULL,  -- from the feature's definition, its scorer and the scorer's model
    response_id BIGINT NOT NULL,
    value FLOAT NOT NULL,
    cut BOOLEAN NOT NULL,
    device TEXT NOT NULL
);

CREATE TABLE embeddings (
    id BIGINT NOT NULL,    -- from the model and the text
    vector BLOB NOT NULL,  -- little-endian float32
    cut BOOLEAN NOT NULL
);

CREATE SEQUENCE profile_ids;
CREATE TABLE profiles (
    id INTEGER NOT NULL DEFAULT nextval('profile_ids'),
    person_id INTEGER NOT NULL,
    feature_set INTEGER NOT NULL,
    method TEXT NOT NULL,
    label_ids BIGINT[] NOT NULL,
    others INTEGER NOT NULL,  -- people behind the prior
    weights DOUBLE[] NOT NULL,
    errors DOUBLE[] NOT NULL,
    centre DOUBLE[] NOT NULL,
    deviation DOUBLE[] NOT NULL,
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE adapters (
    id TEXT NOT NULL,  -- its folder under adapters/
    person_id INTEGER NOT NULL,
    profile_id INTEGER NOT NULL,
    weights DOUBLE[] NOT NULL,  -- the profile's, with the person's corrections
    model TEXT NOT NULL,
    device TEXT NOT NULL,
    preset TEXT NOT NULL,
    seed INTEGER NOT NULL,
    run TEXT NOT NULL,  -- JSON: the rounds
    created_at TIMESTAMP NOT NULL
);

CREATE SEQUENCE job_ids;
CREATE TABLE jobs (
    id INTEGER NOT NULL DEFAULT nextval('job_ids'),
    kind TEXT NOT NULL,
    person_id INTEGER,
    state TEXT NOT NULL,  -- queued, running, done, failed, cancelled
    message TEXT NOT NULL,
    created_at TIMESTAMP NOT NULL
);
