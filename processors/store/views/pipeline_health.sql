-- One row for each heartbeat of a processor.
SELECT
    toDateTime(heartbeats.time) AS time, concat(host, '/', leftPad(lower(hex(toUInt16(writer))), 4, '0')) AS processor,
    lag_seconds, backlog, spans, dead_letters, refusals, analysis_errors, expired_records,
    failing, disk_free_bytes, disk_total_bytes, disk_low, damaged_parts
FROM heartbeats
WHERE NOT adopted
