-- More of what a processor knows about its own health.
ALTER TABLE heartbeats
    ADD COLUMN IF NOT EXISTS expired_records UInt64,
    ADD COLUMN IF NOT EXISTS failing Array(String) COMMENT 'The tasks that /healthz lists',
    ADD COLUMN IF NOT EXISTS disk_free_bytes UInt64,
    ADD COLUMN IF NOT EXISTS disk_total_bytes UInt64 COMMENT '0 where it is not known',
    ADD COLUMN IF NOT EXISTS disk_low Bool,
    ADD COLUMN IF NOT EXISTS damaged_parts UInt32 COMMENT 'How many lie set aside now';

-- Each price file that has been put in force, as JSON. The latest one is in force now.
CREATE TABLE IF NOT EXISTS price_files (file String, as_of DateTime64(6, 'UTC') DEFAULT now64(6))
ENGINE = ReplacingMergeTree
ORDER BY as_of;

-- A marker is written and read back, to learn when reads have caught up with writes.
CREATE TABLE IF NOT EXISTS markers (marker UInt64, time DateTime('UTC') DEFAULT now())
ENGINE = MergeTree
ORDER BY marker
TTL time + INTERVAL 1 HOUR;

-- The requests that an erasure is removing. They are listed first, so that one that is interrupted
-- can be finished. See processors/pipeline/erasure.py.
CREATE TABLE IF NOT EXISTS erasing (
    erasure UInt64,
    key Int64,
    sighting UInt32,
    time DateTime('UTC'),
    conversation Int64,
    request_id String
)
ENGINE = ReplacingMergeTree
ORDER BY (erasure, key, sighting, time);
