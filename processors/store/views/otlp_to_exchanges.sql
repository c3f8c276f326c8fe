-- Decodes each span into a row of `exchanges`. The columns come from core.exchange.Exchange.
-- An attribute that is absent, or of another type, reads as its default.
SELECT
    -- A processor of release 0.2 gives no time, and may still be running during an upgrade.
    if(received_us > 0, fromUnixTimestamp64Micro(received_us, 'UTC'), now64(6, 'UTC')) AS received,
    writer,
    -- A time that is missing, or from a clock that is over five minutes ahead, is replaced. The
    -- request would otherwise be left out of reports and alerts until that time came.
    toDateTime(if(time_ns > 0 AND time_ns < (toUnixTimestamp(received) + 300) * 1000000000,
        intDiv(time_ns, 1000000000), toUnixTimestamp(received)), 'UTC') AS time,
    toUInt32(cityHash64(key, span_id)) AS sighting,
    error_kind NOT IN ('', 'other') OR transformations > 0 AS reported,
    time_ns,
    greatest(end_ns - time_ns, 0) AS duration_ns,
    toFixedString(left(trace_bytes, 16), 16) AS trace_id,
    toFixedString(left(span_bytes, 8), 8) AS span_id,
    {{ resource_fields | join(', ') }},
{% for name, value in attributes.items() if name not in ('operation', 'transformations') %}
    {{ value }} AS {{ name }},
{% endfor %}
    transform({{ attributes.operation }}, [''], ['generate']) AS operation,
    -- 0 says that the API reported nothing wrong, so it must not come from a value of another type.
    if(mapContains(ints, 'anthropic.input_transformations.count' AS count_name)
        AND strings[count_name] = '', ints[count_name], -1) AS transformations
FROM (
    SELECT
        received_us, writer, {{ resource_fields | join(', ') }},
        span.trace_id AS trace_bytes,
        span.span_id AS span_bytes,
        toInt64(span.start_ns) AS time_ns,
        toInt64(span.end_ns) AS end_ns,
        span.attributes.key AS names,
        mapFromArrays(names, span.attributes.value.string_value) AS strings,
        mapFromArrays(names, span.attributes.value.bool_value) AS bools,
        mapFromArrays(names, span.attributes.value.int_value) AS ints,
        mapFromArrays(names, span.attributes.value.array_value.values.string_value) AS string_lists,
        mapFromArrays(names, span.attributes.value.array_value.values.int_value) AS int_lists
    FROM otlp
    ARRAY JOIN spans AS span
)
WHERE key != 0
