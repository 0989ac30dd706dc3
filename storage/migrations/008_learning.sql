-- Earlier formats took any digit in a server's reply for its rating, and which of those were right
-- is not known. They stay in use until that server is named again, and are then asked for anew.
ALTER TABLE scores ADD COLUMN provisional BOOLEAN DEFAULT false;
UPDATE scores SET provisional = true WHERE device = 'a model server';

-- Undoing an import deletes the results that are not known to be older than it.
ALTER TABLE benchmark ADD COLUMN created_at TIMESTAMP;
ALTER TABLE benchmark_runs ADD COLUMN created_at TIMESTAMP;
