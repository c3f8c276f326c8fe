-- Sums over whole conversations, for processors/reports/sample.py, which fills in the variables.
-- A "head" is tools and system. Where a share of conversations is read, the requests that have one
-- head lie further apart by that share, so their gaps are scaled back.
WITH
    chosen AS (
        SELECT
            service, version, model, conversation, time_ns / 1e9 AS began, continues_thread,
            arrayPushFront(reply_links, previous_link) AS links, prefix_digest, full_digest,
            previous_link = 0 AS opens, automatic_cache, toFloat64(cache_read_tokens) AS read,
            read + cache_write_5m_tokens + cache_write_1h_tokens AS cached,
            cached + input_tokens AS prompt,
            cache_write_1h_tokens > 0 AS writes_1h, cache_write_5m_tokens > 0 AS writes_5m,
            cityHash64(tools, system) AS head, cityHash64(tools) AS tool_set,
            intDiv(length(tools) + length(system), $record_chars) AS head_records,
            -- Of a later turn, only the breakpoints matter, and only if nothing was cached.
            multiIf(opens, concat(tools, system, messages),
                cached = 0, concat(tools, system, substring(messages,
                    greatest(toInt64(length(messages)) - 20 * $record_chars, 0) + 1)), '') AS packed,
            if(opens, system_lines, '') AS block_lines
        FROM exchanges
        WHERE conversation <= $last_conversation AND toDate(received) >= $first_day AND $where
            AND operation = 'generate' AND status = 200 AND time_ns > 0 AND length(iterations) <= 1
            AND web_searches = 0 AND input_tokens + cached > 0
        LIMIT 1 BY key
        LIMIT $most
    ),
    -- The first six bytes of each fingerprint: kind, flags and size.
    decoded AS (
        SELECT * EXCEPT (packed),
            arrayMap(record -> tryBase64Decode(record), extractAll(packed, '(.{8}).{$record_rest}'))
                AS records
        FROM chosen
    ),
    sized AS (
        SELECT * EXCEPT (records),
            arrayMap(record -> if(reinterpretAsUInt8(record) = $deferred_tool, 0,
                reinterpretAsUInt32(substring(record, 3))), records) AS sizes,
            arrayFirstIndex(record ->
                bitAnd(reinterpretAsUInt8(substring(record, 2)), $breakpoint) > 0, records) AS first_mark
        FROM decoded
    ),
    sampled AS (
        SELECT * EXCEPT (sizes, first_mark, automatic_cache, head_records, block_lines),
            automatic_cache != '' OR first_mark > 0 AS marked,
            first_mark BETWEEN 1 AND head_records AS head_marked,
            arraySum(arraySlice(sizes, 1, head_records)) AS head_bytes,
            if(opens, prompt * head_bytes / greatest(arraySum(sizes), 1), 0) AS head_tokens,
            replaceAll(block_lines, ',', '') AS lines
        FROM sized
    ),
    -- A request comes once as the continuer of a reply, and once for each link of its own reply.
    linked AS (
        SELECT * EXCEPT (links),
            countIf(place > 1) OVER by_link = 1 AND NOT opens AS follows,
            anyIf((began, prompt, cached, full_digest), place > 1) OVER by_link AS before
        FROM sampled
        ARRAY JOIN links AS link, arrayEnumerate(links) AS place
        WINDOW by_link AS (PARTITION BY link)
        QUALIFY place = 1
    ),
    turns AS (
        SELECT *,
            began - before.1 AS gap,
            follows AND (continues_thread OR prefix_digest = before.4) AS appends,
            count() OVER whole > 1 OR NOT opens AS converses,
            max(writes_1h) OVER whole AND NOT max(writes_5m) OVER whole AS keeps_1h,
            sumIf(read, opens) OVER whole / greatest(countIf(opens) OVER whole, 1) AS opening_read,
            lagInFrame(began) OVER (PARTITION BY service, model, head ORDER BY began) AS head_sent,
            (began - head_sent) * $share AS head_gap,
            lagInFrame((began, lines, head_bytes)) OVER (
                PARTITION BY service, version, model, tool_set, length(lines) ORDER BY began
            ) AS alike
        FROM linked
        WINDOW whole AS (PARTITION BY conversation)
    ),
    judged AS (
        SELECT *,
            transform(model, {models:Array(String)}, {minimums:Array(UInt32)},
                toUInt32($usual_minimum)) AS minimum,
            -- With no caching at all: what a request just before had sent too, and what caching
            -- that would have had to write.
            multiIf(cached > 0, 0,
                appends AND gap <= 300 AND before.3 = 0, least(before.2, prompt),
                head_gap <= 300, head_tokens, 0) AS repeated,
            if(cached > 0, 0, if(converses, prompt, head_tokens) - repeated) AS to_write,
            -- Cached only together with a first message, which no other conversation has.
            if(cached > 0 AND read = 0 AND NOT head_marked AND head_gap <= 300
                AND head_tokens >= minimum, least(head_tokens, cached), 0) AS rewritten,
            -- A first turn whose `system` is mostly that of the one before, line for line.
            opens AND lines != alike.2 AND (began - alike.1) * $share <= 300
                AND abs(head_bytes - alike.3) < head_bytes / 10 AS differs,
            arrayMap(pair -> ifNull(pair.1 = pair.2, 0), arrayZipUnaligned(
                extractAll(if(differs, lines, ''), '....'),
                extractAll(if(differs, alike.2, ''), '....'))) AS same_lines,
            arrayAvg(same_lines) AS same_share,
            if(same_share >= 0.5 AND head_tokens * same_share - read >= minimum,
                head_tokens * same_share - read, 0) AS unshared,
            -- Gaps that only the longer TTL outlasts.
            follows AND gap > 300 AND gap <= 3600 AS pauses,
            opens AND head_gap > 300 AND head_gap <= 3600 AS head_pauses
        FROM turns
    )
SELECT
    service, version, model,
    sum(prompt) AS prompt_tokens,
    any(minimum) AS minimum_tokens,
    sumIf(repeated, NOT marked AND repeated >= minimum) AS unmarked_repeated,
    sumIf(to_write, NOT marked AND repeated + to_write >= minimum) AS unmarked_to_write,
    sum(rewritten) AS unmarked_rewritten,
    countIf(marked AND repeated > 0) AS short_requests,
    sumIf(repeated, marked) AS short_repeated,
    sumIf(greatest(repeated, minimum), marked AND repeated > 0) AS short_to_read,
    sumIf(if(repeated > 0, to_write, greatest(to_write, minimum)), marked AND cached = 0)
        AS short_to_write,
    sumIf(unshared, cached > read) AS unshared_written,
    sumIf(unshared, cached = read) AS unshared_sent,
    minIf(indexOf(same_lines, 0), unshared > 0) AS varying_line,
    countIf(NOT opens) AS later_turns,
    countIf(follows) AS gaps,
    countIf(pauses) AS long_gaps,
    sumIf(greatest(read - opening_read, 0), pauses AND keeps_1h) AS turns_kept_by_1h,
    sumIf(read, head_pauses) AS heads_kept_by_1h,
    sumIf(least(head_tokens, cached), head_pauses AND read = 0 AND writes_5m AND head_marked)
        AS heads_lost_by_5m
FROM judged
GROUP BY service, version, model
