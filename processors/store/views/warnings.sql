-- One row for each warning of a request, as last analysed.
SELECT
    time, ingested, key, {{ labels | join(', ') }}, trace_id, request_id,
    conversation, conversation_id, kind, rejected, path, cause, first_changed, place, detail, fix,
    call_site, producer_call_site, framework, made_by, finding
FROM findings FINAL
WHERE type = 'warning' AND NOT deleted
