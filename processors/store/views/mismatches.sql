-- One row for each request and reason, as last analysed.
{% from 'problems.jinja' import own, problem_id %}
SELECT
    {{ problem_id('problem_key') }} AS problem, problem_key, {{ own() }} AS own,
    time, ingested, key, {{ labels | join(', ') }}, trace_id, request_id,
    conversation, conversation_id, reason, outcome, incident, cause, first_changed, place, changes,
    block_path, blocks, detail, fix, api_diagnosis,
    producer_key, producer_request_id, producer_service, producer_version,
    missed_tokens, wasted_usd,
    call_site, producer_call_site, framework, made_by, finding
FROM findings FINAL
WHERE type = 'mismatch' AND NOT deleted
