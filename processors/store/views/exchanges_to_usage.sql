-- The countable part of each generation attempt.
SELECT
    time, key, sighting, toDate(received) AS day, conversation, conversation_id, {{ labels | join(', ') }},
    previous_link = 0 AS first_turn,
    provider, regional, service_tier, speed, inference_geo,
    e.status = 200 AND error_type = '' AS succeeded,
    sipHash64(trace_id) AS trace, toUInt16(e.status) AS status, error_type,
    has(betas, 'thinking-binding-controls-2026-08-01') AS reporting_beta,
    mismatch_behavior, input_tokens, output_tokens, cache_read_tokens,
    cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    if(length(e.iterations) = 1 AND e.iterations[1] LIKE 'message,%', [], e.iterations) AS iterations,
    stop_reason = 'refusal' AS refused,
    stop_category
FROM exchanges AS e
WHERE operation = 'generate'
