-- An interval need not be centred on its weight, so its ends take the place of a standard error.
-- The table is made afresh, as DuckDB cannot replay an ALTER that calls list functions from its log.

ALTER TABLE profiles RENAME TO old_profiles;
CREATE TABLE profiles (
    id INTEGER NOT NULL DEFAULT nextval('profile_ids'),
    person_id INTEGER NOT NULL,
    feature_set INTEGER NOT NULL,
    method TEXT NOT NULL,
    label_ids BIGINT[] NOT NULL,
    others INTEGER NOT NULL,  -- people behind the prior
    weights DOUBLE[] NOT NULL,
    intervals DOUBLE[][] NOT NULL,  -- [low, high] for each weight, both null under the paper's fit
    centre DOUBLE[] NOT NULL,
    deviation DOUBLE[] NOT NULL,
    created_at TIMESTAMP NOT NULL
);
INSERT INTO profiles BY NAME
SELECT * EXCLUDE (errors), [
    [pair[1] + side * nullif(pair[2], 0) FOR side IN [-1.645, 1.645]]
    FOR pair IN list_zip(weights, errors)
] AS intervals
FROM old_profiles;
DROP TABLE old_profiles;
