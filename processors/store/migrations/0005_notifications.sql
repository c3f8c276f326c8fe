-- The incidents that the webhook has accepted.
CREATE TABLE IF NOT EXISTS notifications (
    incident String,
    time DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY incident
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
