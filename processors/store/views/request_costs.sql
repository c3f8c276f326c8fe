-- `cost_usd` is NULL where any of the request's tokens has no price.
SELECT
    time, key, conversation, conversation_id, {{ labels | join(', ') }}, succeeded,
    sum(c.input_tokens) AS input_tokens,
    sum(c.output_tokens) AS output_tokens,
    sum(c.cache_read_tokens) AS cache_read_tokens,
    sum(c.cache_write_5m_tokens) AS cache_write_5m_tokens,
    sum(c.cache_write_1h_tokens) AS cache_write_1h_tokens,
    if(max(unpriced), NULL, sum(c.cost_usd)) AS cost_usd
FROM charges AS c
GROUP BY time, key, conversation, conversation_id, {{ labels | join(', ') }}, succeeded
