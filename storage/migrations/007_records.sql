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
