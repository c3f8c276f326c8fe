-- Where a request ran, and whose code made it. Rows from before have empty values.
ALTER TABLE otlp ADD COLUMN IF NOT EXISTS environment String;

ALTER TABLE exchanges
    ADD COLUMN IF NOT EXISTS environment String,
    ADD COLUMN IF NOT EXISTS call_site String,
    ADD COLUMN IF NOT EXISTS framework String,
    ADD COLUMN IF NOT EXISTS frames Array(String);

ALTER TABLE usage ADD COLUMN IF NOT EXISTS environment LowCardinality(String);

ALTER TABLE usage_buckets
    ADD COLUMN IF NOT EXISTS `groups.environment` Array(LowCardinality(String));

ALTER TABLE findings
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String),
    ADD COLUMN IF NOT EXISTS call_site LowCardinality(String),
    ADD COLUMN IF NOT EXISTS producer_call_site LowCardinality(String),
    ADD COLUMN IF NOT EXISTS framework LowCardinality(String),
    ADD COLUMN IF NOT EXISTS made_by LowCardinality(String);

-- The digest of each set of views that has been applied. See processors/store/view_files.py.
CREATE TABLE IF NOT EXISTS applied_views (digest String, applied DateTime64(6, 'UTC') DEFAULT now64(6))
ENGINE = MergeTree
ORDER BY applied
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
