-- A row for each id by which an exchange can be found: its key, the reply that it continues, and
-- each link of its own reply.
SELECT
    toUInt8(if(slot <= 2, 4 - slot, 1)) AS kind,
    value,
    toDate(received) AS day,
    reported,
    conversation,
    time,
    sighting,
    toUInt32(e.full_digest) * (kind = 1) AS full_digest,
    toUInt32(cityHash64(concat(e.model, organization))) * (kind = 1) AS model,
    toUInt32(cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens) * (kind = 1) AS cached_tokens
FROM exchanges AS e
ARRAY JOIN
    arrayConcat([key, previous_link], reply_links) AS value,
    range(1, length(reply_links) + 3) AS slot
WHERE value != 0
