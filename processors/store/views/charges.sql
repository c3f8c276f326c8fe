-- `cost_usd` is 0 where `unpriced`. `uncached_usd` is what the prompt would cost with no cache.
WITH input_tokens + cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens AS prompt
SELECT
    time, key, pass, conversation, conversation_id, {{ labels | join(', ') }},
    provider, succeeded, reporting_beta, mismatch_behavior, input_tokens, output_tokens, cache_read_tokens,
    cache_write_5m_tokens, cache_write_1h_tokens, web_searches,
    NOT priced AND prompt + output_tokens + web_searches > 0 AS unpriced,
    input_tokens * input + output_tokens * output + cache_read_tokens * cache_read
        + cache_write_5m_tokens * cache_write_5m + cache_write_1h_tokens * cache_write_1h
        + web_searches * web_search AS cost_usd,
    prompt * input AS uncached_usd
FROM passes
LEFT JOIN (
    SELECT price_key, priced, input, output, cache_read, cache_write_5m, cache_write_1h,
        web_searches AS web_search
    FROM rates FINAL
) AS rate USING (price_key)
