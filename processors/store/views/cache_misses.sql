-- One row for each request that missed the cache, as last analysed.
SELECT
    time, ingested, key, {{ labels | join(', ') }}, trace_id, request_id,
    conversation, conversation_id, cause, first_changed, place, edit, parameter, detail, fix,
    api_diagnosis, missed_tokens, wasted_usd, estimated, also,
    cost_usd, prompt_tokens, cache_read_tokens,
    call_site, producer_call_site, framework, made_by, finding
FROM findings FINAL
WHERE type = 'cache_miss' AND NOT deleted
