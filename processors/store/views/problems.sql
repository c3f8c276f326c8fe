-- Each problem and its state. Commands, the API, the page, the notifier and Grafana all read this.
-- Read it in the order of the numbers. Rates are counted in slots of ten minutes.
-- Each subquery takes ClickHouse several milliseconds to plan, so there are as few as can be.
{% from 'problems.jinja' import problem_id, severity %}
{% set problem_labels = ['service', 'environment', 'kind', 'cause', 'place'] %}
{% set other_labels = labels | reject('in', problem_labels + ['version', 'tags']) | list
    + ['incident', 'conversation', 'first_changed'] %}
WITH
    (
        SELECT groupArray((JSONExtractKeysAndValues(labels, 'String'), until, as_of))
        FROM snoozes FINAL
        WHERE until > now64(3) AND JSONExtractKeys(labels) != ['problem']
    ) AS label_snoozes,
    arrayFlatten(arrayMap(snooze -> snooze.1.2, label_snoozes)) AS snoozed_values,
    toDateTime64(0, 6, 'UTC') AS never,

    -- 4. When it was last closed, by someone or by a day of traffic without it.
    greatest(resolved_by_hand, quiet_at) AS closed_at,
    closed_at > never AND last_reopening <= if(resolved_in = '', closed_at, quiet_at) AS closed,

    -- 5. How bad it has been since then.
    arrayFirst(slot -> slot >= intDiv(toUInt32(closed_at), 600), slots) AS first_slot,
    -- The first slot is only partly filled, so the first two set the rate that it began at.
    greatest(1, arrayMax((count, slot) -> count * (slot - first_slot IN (0, 1)), counts, slots))
        AS opening_peak,
    arrayMap((count, slot) -> count * (first_slot > 0 AND slot > first_slot + 1), counts, slots)
        AS later_counts,
    greatest(muted_until, if(snooze_holds, snooze_end, never)) AS asleep_until

-- 6. The state.
SELECT
    problem, problem_key, type, service, environment, kind, cause, place,
    multiIf(
        closed, 'resolved',
        asleep_until > never, 'snoozed',
        closed_at > never, 'regressed',
        'open'
    ) AS state,
    {{ severity('kind', 'reported', 'environment') }} AS severity,
    requests, rejected, first_seen, last_seen, first_version, rollout_only,
    -- A cache expires, and fingerprints differ in key or format, whatever a rollout does to prompts.
    if(rollout_only AND cause NOT IN ('ttl_expired', 'not_comparable'),
        'So far only conversations that began on another deploy have failed, so the '
        || 'rollout itself caused this: let a conversation keep the prompt, tools and model that '
        || 'it began with. ', '') AS rollout_advice,
    last_found,
    nullIf(closed_at, never) AS resolved_at,
    resolved_in,
    if(closed, NULL, nullIf(asleep_until, never)) AS snoozed_until,
    -- A snooze of the problem ends when it gets worse.
    snooze_end > never AND snoozed_at > decided_at
        AND (was_rejecting OR last_rejected <= snoozed_at)
        AND NOT arrayExists((count, slot) -> slot >= intDiv(toUInt32(snoozed_at), 600)
            AND count >= 10 * greatest(was_peak, opening_peak), later_counts, slots)
        AS snooze_holds,
    last_rejected > closed_at AS rejecting,
    toUInt8(log10(greatest(arrayMax(later_counts) / opening_peak, 1)) + 1e-9) AS surge,
    arrayMax((count, slot) -> count * (slot + 144 > slots[-1]), counts, slots) AS peak
FROM (
    -- 3. The end of the last day on which its service had traffic without it.
    SELECT *,
        arrayFilter(pause -> pause.2 - pause.1 > 86400, arrayZip(
            arrayMap(start -> greatest(start, reopened_at), arrayPushBack(
                arrayMap(slot -> slot * 600 + 599, arrayPopBack(slots)),
                toUInt32(last_seen))),
            arrayPushBack(arrayMap(slot -> slot * 600, arrayPopFront(slots)), 0xFFFFFFFF)
        )) AS pauses,
        -- A silence counts for half a day at most, so a service that is down mends nothing.
        toDateTime64(arrayMax(pause -> (pause.1 + 86400) * (86400 <= arraySum(
            gap -> least(gap, 43200),
            arrayDifference(arrayPushFront(
                arrayFilter(at -> at > pause.1 AND at < pause.2, traffic), toUInt32(pause.1)))
        )), pauses), 6, 'UTC') AS quiet_at
    FROM (
        -- 2. One row a problem. Its key decides its type, service and environment. They are
        -- grouped by so that a reader's condition on them reaches the tables.
        SELECT
            {{ problem_id('problem_key') }} AS problem, problem_key,
            type, g.service AS service, g.environment AS environment,
            any(g.kind) AS kind, any(g.cause) AS cause, any(g.place) AS place,
            sum(g.requests) AS requests,
            sumIf(g.requests, outcome = 'rejected') AS rejected,
            max(outcome != 'unreported') AS reported,
            toBool(NOT max(own)) AS rollout_only,
            min(began) AS first_seen, max(ended) AS last_seen,
            argMin(g.version, began) AS first_version,
            max(found) AS last_found,
            maxIf(ended, outcome = 'rejected') AS last_rejected,
            arraySort(groupArrayArray(its_slots)) AS every_slot,
            arrayCompact(every_slot) AS slots,
            arrayMap(run -> length(run), arraySplit((slot, step) -> step > 0,
                every_slot, arrayDifference(every_slot))) AS counts,
            max(r.as_of) AS decided_at,
            maxIf(r.as_of, NOT r.reopened) AS resolved_by_hand,
            toUInt32(maxIf(r.as_of, r.reopened)) AS reopened_at,
            any(r.version) AS resolved_in,
            -- A version that has not been seen yet is newer than all that have.
            maxIf(ended, own AND (r.version = '' OR r.version = g.version
                OR if(ran.deployed = never, began, ran.deployed)
                    > if(fixed.deployed = never, r.as_of, fixed.deployed)
                    -- After a rollback, only the later version's next failure reopens it.
                    AND (ended > r.as_of OR ended >= fixed.last_served)
            )) AS last_reopening,
            -- A snooze of labels holds until there is a failure that it does not cover.
            if(maxIf(ended, empty(mutes))
                    < maxIf(least(ended, arrayMax(mutes.3)), notEmpty(mutes)),
                argMax(arrayMax(mutes.2), ended), never) AS muted_until
        FROM (
            -- 1. Failures, summed by all that a resolution or a snooze tells apart.
            SELECT problem_key, type, {{ problem_labels | join(', ') }},
                version, own, outcome,
                count() AS requests, min(time) AS began, max(time) AS ended,
                maxIf(ingested, NOT has(tags, 'backfill')) AS found,
                groupArray(intDiv(toUInt32(time), 600)) AS its_slots,
{% for name in other_labels %}
                if(empty(label_snoozes), '', if(has(snoozed_values, {{ name }}), {{ name }}, '\0'))
                    AS named_{{ name }},
{% endfor %}
                if(empty(label_snoozes), label_snoozes, arrayFilter(snooze -> hasAll([
{% for name in other_labels %}
                    ('{{ name }}', named_{{ name }}),
{% endfor %}
{% for name in problem_labels + ['version', 'outcome'] %}
                    ('{{ name }}', {{ name }}),
{% endfor %}
                    ('problem', {{ problem_id('problem_key') }}),
                    ('reason', kind),
                    ('alertname', multiIf(
                        kind = 'thinking_stripped', 'ThinkingStripped',
                        type != 'mismatch', '',
                        kind != 'prefix_binding_mismatch', 'OtherBindingMismatch',
                        outcome = 'unreported', 'UnreportedMismatch',
                        'PrefixBindingMismatch'
                    ))
                ], snooze.1), label_snoozes)) AS mutes
            FROM failures
            GROUP BY problem_key, type, {{ problem_labels | join(', ') }},
                version, own, outcome, named_{{ other_labels | join(', named_') }}
        ) AS g
        LEFT JOIN (SELECT * FROM resolutions FINAL) AS r USING (problem_key)
        LEFT JOIN deploys AS ran ON ran.service = g.service
            AND ran.environment = g.environment AND ran.version = g.version
        LEFT JOIN deploys AS fixed ON fixed.service = g.service
            AND fixed.environment = g.environment AND fixed.version = r.version
        GROUP BY problem_key, type, g.service, g.environment
    ) AS p
    LEFT JOIN (
        -- A problem with no environment may date from before the service named one.
        SELECT service, arrayJoin(arrayDistinct([h.environment, ''])) AS environment,
            arraySort(groupArray(toUInt32(last_success))) AS traffic
        FROM service_hours AS h FINAL
        GROUP BY service, environment
    ) AS t USING (service, environment)
    LEFT JOIN (
        SELECT JSONExtractString(labels, 'problem') AS problem, as_of AS snoozed_at,
            until AS snooze_end, was_rejecting, was_peak
        FROM snoozes FINAL
        WHERE until > now64(3) AND JSONExtractKeys(labels) = ['problem']
    ) AS s USING (problem)
)
