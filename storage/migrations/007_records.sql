-- Append-only: every consent text that a person agreed to. The last row is the one in force.
CREATE TABLE consents (
    person_id INTEGER NOT NULL,
    text TEXT NOT NULL,
    agreed_at TIMESTAMP  -- null if it was given under an earlier format, which stored no time
);
INSERT INTO consents SELECT id, consent, NULL FROM people WHERE consent IS NOT NULL ORDER BY id;
ALTER TABLE people DROP COLUMN consent;

-- Append-only: every completion code and address that a person earned. The last row is shown.
CREATE TABLE completions (
    person_id INTEGER NOT NULL,
    code TEXT NOT NULL,
    url TEXT NOT NULL,
    earned_at TIMESTAMP NOT NULL
);

-- Earlier formats did not store who had finished. They did store the next pair straight after each
-- click, so a last click that no pair followed led to the finished page, unless responses were still
-- being written. Such a person earned the code if they had skipped few enough.
INSERT INTO completions
WITH terms AS (
    SELECT coalesce(any_value(value) FILTER (name = 'completion_code') ->> '$', '') AS code,
           coalesce(any_value(value) FILTER (name = 'completion_url') ->> '$', '') AS url,
           nullif(any_value(value) FILTER (name = 'quota')::BIGINT, 0) AS quota,
           coalesce(any_value(value) FILTER (name = 'code_percent')::INTEGER, 50) AS code_percent,
           EXISTS (
               FROM questions q ANTI JOIN responses r ON r.question_id = q.id WHERE NOT q.retired
           ) AS awaits_responses
    FROM settings
), last_clicks AS (
    SELECT person_id, max(l.created_at) AS clicked_at
    FROM labels l JOIN people p ON p.id = l.person_id WHERE p.origin = 'joined' GROUP BY person_id
), last_showings AS (
    SELECT person_id, clicked_at, max(id) AS showing_id
    FROM showings JOIN last_clicks USING (person_id)
    WHERE shown_at < clicked_at + INTERVAL 1 MINUTE GROUP BY person_id, clicked_at
), counts AS (
    SELECT person_id, count(*) AS sets, count(*) FILTER (choice <> 'skip') AS answers
    FROM current_labels SEMI JOIN last_clicks USING (person_id) GROUP BY person_id
)
SELECT person_id, code, url, clicked_at
FROM last_showings JOIN counts USING (person_id) SEMI JOIN standing_labels USING (person_id, showing_id), terms
WHERE (code <> '' OR url <> '')
  AND (answers >= quota OR (NOT awaits_responses AND 100 * answers >= code_percent * least(quota, sets)))
ORDER BY person_id;

-- Earlier formats took any digit in a server's reply for its rating, and which of those were right
-- is not known. They stay in use until that server is named again, and are then asked for anew.
ALTER TABLE scores ADD COLUMN provisional BOOLEAN DEFAULT false;
UPDATE scores SET provisional = true WHERE device = 'a model server';

-- Undoing an import deletes the results that are not known to be older than it.
ALTER TABLE benchmark ADD COLUMN created_at TIMESTAMP;
ALTER TABLE benchmark_runs ADD COLUMN created_at TIMESTAMP;

-- An import took its label back, or corrected it. The row stays, so that the import can be undone.
ALTER TABLE showings ADD COLUMN withdrawn BOOLEAN DEFAULT false;

CREATE OR REPLACE VIEW standing_labels AS
SELECT l.*, s.set_id, s.response_ids, s.reason,
       l.choice = 'skip' AND s.reason = 'repeated' AND NOT l.amends AS yields
FROM (
    SELECT * FROM labels QUALIFY row_number() OVER (PARTITION BY person_id, showing_id ORDER BY id DESC) = 1
) l
JOIN showings s ON s.id = l.showing_id AND s.person_id = l.person_id
WHERE l.choice <> 'undone' AND NOT s.withdrawn;

-- Its import was undone, and it stays only because somebody labelled it in the app.
ALTER TABLE questions ADD COLUMN undone BOOLEAN DEFAULT false;
ALTER TABLE responses ADD COLUMN undone BOOLEAN DEFAULT false;

CREATE VIEW undone_responses AS
SELECT r.id FROM responses r JOIN questions q ON q.id = r.question_id WHERE q.undone OR r.undone;

CREATE VIEW undone_showings AS
SELECT DISTINCT id FROM (SELECT id, unnest(response_ids) AS response FROM showings)
WHERE response IN (FROM undone_responses);

-- A hash for each set that an erased person labelled, by which an import knows their rows.
CREATE TABLE erased (digest BIGINT NOT NULL);
