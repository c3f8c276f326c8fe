-- Finds a request by its trace or by the caller's conversation id, and says why a request failed.
-- Rows from before have zeros, so only their findings can be found by trace.
ALTER TABLE usage
    ADD COLUMN IF NOT EXISTS trace UInt64 COMMENT 'A hash of the trace id',
    ADD COLUMN IF NOT EXISTS status UInt16 CODEC(T64, LZ4),
    ADD COLUMN IF NOT EXISTS error_type LowCardinality(String),
    ADD INDEX IF NOT EXISTS by_trace trace TYPE bloom_filter(0.01) GRANULARITY 1,
    ADD INDEX IF NOT EXISTS by_conversation_id conversation_id TYPE bloom_filter(0.01) GRANULARITY 1;
