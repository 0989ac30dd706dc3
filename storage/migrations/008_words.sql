-- The tables take the names that the code and the manual use. No row changes.

ALTER TABLE pool RENAME TO candidates;
-- Its ids still come from the sequence `showing_ids`, as a sequence cannot be renamed.
ALTER TABLE showings RENAME TO presentations;
ALTER TABLE labels RENAME showing_id TO presentation_id;

CREATE OR REPLACE VIEW standing_labels AS
SELECT l.*, s.set_id, s.response_ids, s.reason,
       l.choice = 'skip' AND s.reason = 'repeated' AND NOT l.amends AS yields
FROM (
    SELECT * FROM labels QUALIFY row_number() OVER (PARTITION BY person_id, presentation_id ORDER BY id DESC) = 1
) l
JOIN presentations s ON s.id = l.presentation_id AND s.person_id = l.person_id
WHERE l.choice <> 'undone' AND NOT s.withdrawn;

CREATE OR REPLACE VIEW current_labels AS
SELECT * FROM standing_labels
WHERE reason <> 'check'
QUALIFY row_number() OVER (PARTITION BY person_id, set_id ORDER BY yields, id DESC) = 1;

DROP VIEW undone_showings;
CREATE VIEW undone_presentations AS
SELECT DISTINCT id FROM (SELECT id, unnest(response_ids) AS response FROM presentations)
WHERE response IN (FROM undone_responses);
