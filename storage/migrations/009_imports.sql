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
