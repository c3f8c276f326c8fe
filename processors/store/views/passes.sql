-- One row for each pass of a request, as processors/prices/passes.py splits them. Pass 0 is the top
-- level, which every request has; the others are its `iterations`.
-- ClickHouse copies an alias into each use, so nested steps take less time to plan than one would.
WITH input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt
SELECT
    * EXCEPT (refused, stop_category),
    toUInt8((prompt > 100000) + (prompt > 200000)) AS long_context,
    if(refused AND output_tokens <= 1,
        if(stop_category = '', 'uncategorized', stop_category), '') AS refusal,
    cityHash64(day, pass_model, provider, regional, service_tier, speed, inference_geo,
        long_context, refusal) AS price_key
FROM (
    WITH pass = 0 AND NOT itemized AS top, splitByChar(',', iterations[pass]) AS fields
    SELECT
        time, key, pass, conversation, conversation_id, {{ labels | join(', ') }},
        succeeded, reporting_beta, mismatch_behavior,
        if(top, r.input_tokens, toUInt32OrZero(fields[3])) AS input_tokens,
        if(top, r.output_tokens, toUInt32OrZero(fields[4])) AS output_tokens,
        if(top, r.cache_read_tokens, toUInt32OrZero(fields[5])) AS cache_read_tokens,
        if(top, r.cache_write_5m_tokens, toUInt32OrZero(fields[6])) AS cache_write_5m_tokens,
        if(top, r.cache_write_1h_tokens, toUInt32OrZero(fields[7])) AS cache_write_1h_tokens,
        if(pass = 0, r.web_searches, 0) AS web_searches,
        toDate(time) AS day,
        if(fields[2] = '', model, fields[2]) AS pass_model,
        provider, regional, service_tier, speed, inference_geo, stop_category,
        if(pass = 0, r.refused AND r.output_tokens <= 1,
            fields[1] = 'message' AND NOT in_top_level[pass]) AS refused
    FROM (
        WITH arrayExists(text -> text LIKE 'fallback_message,%', iterations) AS fell_back
        SELECT *,
            arrayMap(text -> text LIKE 'fallback_message,%' OR text LIKE 'message,%' AND (
                NOT fell_back OR has(['', model], splitByChar(',', text)[2])
            ), iterations) AS in_top_level,
            arraySum(in_top_level) > 1 AS itemized
        FROM usage FINAL WHERE revision < 2
    ) AS r
    ARRAY JOIN range(length(iterations) + 1) AS pass
    WHERE pass = 0 OR itemized OR NOT in_top_level[pass]
)
