-- Undoing an import deletes the results that are not known to be older than it.
ALTER TABLE benchmark ADD COLUMN created_at TIMESTAMP;
ALTER TABLE benchmark_runs ADD COLUMN created_at TIMESTAMP;
