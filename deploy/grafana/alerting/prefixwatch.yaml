# Written by `prefixwatch grafana export`, which overwrites any edit.
apiVersion: 1
contactPoints:
- name: prefixwatch-pages
  receivers:
  - uid: prefixwatch-pages-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ with $$a.Annotations.incident_url }}
        Incident: {{ . }}{{ end }}
        Runbook: {{ $$a.Annotations.runbook_url }}
    disableResolveMessage: true
- name: prefixwatch-events
  receivers:
  - uid: prefixwatch-events-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ with $$a.Annotations.incident_url }}
        Incident: {{ . }}{{ end }}
        Runbook: {{ $$a.Annotations.runbook_url }}
    disableResolveMessage: true
- name: prefixwatch-states
  receivers:
  - uid: prefixwatch-states-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ with $$a.Annotations.incident_url }}
        Incident: {{ . }}{{ end }}
        Runbook: {{ $$a.Annotations.runbook_url }}
    disableResolveMessage: false
groups:
- name: prefixwatch-10s
  folder: prefixwatch
  interval: 10s
  rules:
  - uid: prefixwatch-prefix-binding-mismatch
    title: PrefixBindingMismatch
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}PrefixBindingMismatch could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        Fix: {{ $values.B.Labels.fix }}
        This cause and place in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=1'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, reason, cause, place, incident, version, model, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-pages
      group_by:
      - grafana_folder
      - alertname
      - service
      - reason
      - cause
      - place
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-unreported-mismatch
    title: UnreportedMismatch
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}UnreportedMismatch could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        Fix: {{ $values.B.Labels.fix }}
        This cause and place in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=2'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, reason, cause, place, incident, version, model, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - service
      - reason
      - cause
      - place
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-other-binding-mismatch
    title: OtherBindingMismatch
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}OtherBindingMismatch could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        Fix: {{ $values.B.Labels.fix }}
        This cause and place in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=3'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, reason, cause, place, incident, version, model, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason != 'prefix_binding_mismatch' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              any(o.incident) AS incident,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.cause, (attributed, earliness) AS best) AS known_cause,
              argMax(o.place, best) AS known_place,
              argMax(o.first_changed, best) AS known_first_changed,
              argMax(o.detail, best) AS detail,
              argMax(o.fix, best) AS fix,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              concat(service, if(version = '', '', ' '), version) AS deploy,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, wasted_usd, toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM prefixwatch.openings AS o
          JOIN (
              SELECT
                  sum(events) AS group_requests,
                  countIf(events > 0) AS group_active,
                  count() AS group_total,
                  arrayJoin(arrayPushBack(
                      groupArraySortedIf(100)((opening, item), events > 0 AND opened >= $__fromTime_ms).2,
                      argMin(item, opening)
                  )) AS shown
              FROM (
                  SELECT opening, opened, first_grouping, events,
                      (id, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT id, max(earliness) AS opening, min(ingested) AS opened,
                          argMax(grouping, earliness) AS first_grouping,
                          argMax(grouping, (attributed, earliness)) AS known_grouping
                      FROM prefixwatch.openings
                      WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
                      GROUP BY id
                  ) AS known
                  LEFT JOIN (
                      SELECT cityHash64(incident, outcome = 'unreported') AS id, count() AS events,
                          sum(wasted_usd) AS events_usd
                      FROM prefixwatch.mismatches
                      WHERE reason != 'prefix_binding_mismatch' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                      GROUP BY id
                  ) AS recent USING id
                  WINDOW by_cause AS (PARTITION BY known_grouping)
              )
              GROUP BY first_grouping
              HAVING group_requests > 0
          ) AS firing ON o.id = firing.shown.1
          GROUP BY o.id
          ORDER BY max(earliness)
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - service
      - reason
      - cause
      - place
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-thinking-stripped
    title: ThinkingStripped
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }} {{ $values.B.Labels.version }}: replies are sent back without their thinking{{ else }}ThinkingStripped could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}Requests in the last hour: {{ $values.B.Labels.requests }}.
        Fix: {{ $values.B.Labels.fix }}{{ end }}
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=4'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, version, value FROM (
          SELECT service, version, any(w.fix) AS fix, toString(value) AS requests, uniqExact(key) AS value
          FROM prefixwatch.warnings AS w
          WHERE kind = 'thinking_stripped' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, version
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, version, any(w.fix) AS fix, toString(value) AS requests, uniqExact(key) AS value
          FROM prefixwatch.warnings AS w
          WHERE kind = 'thinking_stripped' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, version
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - service
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
- name: prefixwatch-1m
  folder: prefixwatch
  interval: 1m
  rules:
  - uid: prefixwatch-unattributed-mismatch
    title: UnattributedMismatch
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: the edit behind some mismatches cannot be named ({{ $values.B.Labels.cause }}){{ else }}UnattributedMismatch could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}Requests in the last hour: {{ $values.B.Labels.requests }}, as in incident {{ $values.B.Labels.example }}.
        Fix: {{ $values.B.Labels.fix }}{{ end }}
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=5'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, cause, value FROM (
          SELECT service, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
              toString(value) AS requests, count() AS value
          FROM prefixwatch.mismatches AS m
          WHERE cause IN ('producer_unseen', 'not_comparable', 'unexplained')
              AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, cause
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
              toString(value) AS requests, count() AS value
          FROM prefixwatch.mismatches AS m
          WHERE cause IN ('producer_unseen', 'not_comparable', 'unexplained')
              AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, cause
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - service
      - cause
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-cache-waste
    title: CacheWaste
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: cache misses wasted {{ $values.B.Labels.dollars }} in the last hour{{ else }}CacheWaste could not read ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}The costliest cause is {{ $values.B.Labels.cause }}.
        Fix: {{ $values.B.Labels.fix }}{{ end }}
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=6'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, value FROM (
          SELECT service, argMax(m.cause, usd) AS cause, argMax(advice, usd) AS fix,
              toDecimalString(value, 2) AS wasted_usd, concat('$', wasted_usd) AS dollars, sum(usd) AS value
          FROM (
              SELECT service, cause, ifNull(sum(wasted_usd), 0) AS usd, argMax(fix, time) AS advice
              FROM prefixwatch.cache_misses
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              GROUP BY service, cause
          ) AS m
          GROUP BY service
          HAVING value > 10.0
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, argMax(m.cause, usd) AS cause, argMax(advice, usd) AS fix,
              toDecimalString(value, 2) AS wasted_usd, concat('$', wasted_usd) AS dollars, sum(usd) AS value
          FROM (
              SELECT service, cause, ifNull(sum(wasted_usd), 0) AS usd, argMax(fix, time) AS advice
              FROM prefixwatch.cache_misses
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              GROUP BY service, cause
          ) AS m
          GROUP BY service
          HAVING value > 10.0
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-states
      group_by:
      - grafana_folder
      - alertname
      - service
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-hit-rate-fell
    title: HitRateFell
    condition: C
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }} {{ $values.B.Labels.version }}: the cache hit rate fell to {{ $values.B.Labels.percent }}%{{ else }}HitRateFell could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}It was {{ $values.B.Labels.previous_percent }}% in version {{ $values.B.Labels.previous_version }}.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=7'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 345600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, version, value FROM (
          SELECT service, version, previous_version,
              toDecimalString(100 * rate, 0) AS percent,
              toDecimalString(100 * previous_rate, 0) AS previous_percent,
              round(100 * (previous_rate - rate), 1) AS value
          FROM (
              SELECT service, version, began, ended, rate,
                  lagInFrame(version) OVER deploys AS previous_version,
                  lagInFrame(rate) OVER deploys AS previous_rate
              FROM (
                  SELECT service, toString(version) AS version, min(time) AS began, max(time) AS ended,
                      sum(cache_read_tokens) / greatest(1, sum(
                          cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens + input_tokens
                      )) AS rate
                  FROM prefixwatch.usage_rollup
                  WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
                  GROUP BY service, version
                  HAVING sum(requests - failed) >= 100
              )
              WINDOW deploys AS (PARTITION BY service ORDER BY began, version)
          )
          WHERE value >= 20
              AND began >= $__toTime_ms - INTERVAL 1 DAY AND ended >= $__toTime_ms - INTERVAL 1 HOUR
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 345600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, version, previous_version,
              toDecimalString(100 * rate, 0) AS percent,
              toDecimalString(100 * previous_rate, 0) AS previous_percent,
              round(100 * (previous_rate - rate), 1) AS value
          FROM (
              SELECT service, version, began, ended, rate,
                  lagInFrame(version) OVER deploys AS previous_version,
                  lagInFrame(rate) OVER deploys AS previous_rate
              FROM (
                  SELECT service, toString(version) AS version, min(time) AS began, max(time) AS ended,
                      sum(cache_read_tokens) / greatest(1, sum(
                          cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens + input_tokens
                      )) AS rate
                  FROM prefixwatch.usage_rollup
                  WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
                  GROUP BY service, version
                  HAVING sum(requests - failed) >= 100
              )
              WINDOW deploys AS (PARTITION BY service ORDER BY began, version)
          )
          WHERE value >= 20
              AND began >= $__toTime_ms - INTERVAL 1 DAY AND ended >= $__toTime_ms - INTERVAL 1 HOUR
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - service
      - version
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-pipeline-silent
    title: PipelineSilent
    condition: C
    for: 3m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}No prefixwatch processor is running{{ else }}PipelineSilent could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}Mismatches cannot alert until one is.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=9'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 120
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT part, value FROM (
          SELECT 'processors' AS part, 1 AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING count() = 0
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 120
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT 'processors' AS part, 1 AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING count() = 0
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-states
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-pipeline-lagging
    title: PipelineLagging
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch is {{ $values.B.Labels.seconds }} s behind{{ else }}PipelineLagging could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}Alerts are late by as much.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=11'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 120
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT part, value FROM (
          SELECT 'processors' AS part, toString(value) AS seconds, toUInt64(max(lag_seconds)) AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING value > 60
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 120
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT 'processors' AS part, toString(value) AS seconds, toUInt64(max(lag_seconds)) AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING value > 60
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-states
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-pipeline-dropping
    title: PipelineDropping
    condition: C
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch is losing data: {{ $values.B.Labels.loss }} in {{ $values.B.Labels.origin }}{{ else }}PipelineDropping could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}Lost in the last hour: {{ $values.B.Labels.lost }}. A mismatch among them may not alert.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=12'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT loss, origin, value FROM (
          SELECT loss, origin, toString(value) AS lost, sum(amount) AS value
          FROM (
              SELECT 'dropped_spans' AS loss, toString(service) AS origin, time, dropped AS amount
              FROM prefixwatch.dropped_spans
              UNION ALL
              SELECT loss, 'processors' AS origin, time, amount
              FROM prefixwatch.pipeline_health
              ARRAY JOIN ['dead_letters', 'analysis_errors'] AS loss, [dead_letters, analysis_errors] AS amount
          )
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND amount > 0
          GROUP BY loss, origin
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 3600
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT loss, origin, toString(value) AS lost, sum(amount) AS value
          FROM (
              SELECT 'dropped_spans' AS loss, toString(service) AS origin, time, dropped AS amount
              FROM prefixwatch.dropped_spans
              UNION ALL
              SELECT loss, 'processors' AS origin, time, amount
              FROM prefixwatch.pipeline_health
              ARRAY JOIN ['dead_letters', 'analysis_errors'] AS loss, [dead_letters, analysis_errors] AS amount
          )
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND amount > 0
          GROUP BY loss, origin
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      - loss
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
- name: prefixwatch-5m
  folder: prefixwatch
  interval: 5m
  rules:
  - uid: prefixwatch-reporting-off
    title: ReportingOff
    condition: C
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: info
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: some requests leave mismatch reporting or handling unset{{ else }}ReportingOff could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}In the last 7 days, requests without the reporting beta: {{ $values.B.Labels.without_beta }}; without prefix_mismatch_behavior: {{ $values.B.Labels.behavior_unset }}.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=8'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 604800
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, value FROM (
          SELECT service, toString(sum(u.without_beta)) AS without_beta,
              toString(sum(u.behavior_unset)) AS behavior_unset,
              sum(greatest(u.without_beta, u.behavior_unset)) AS value
          FROM prefixwatch.usage_rollup AS u
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND multiIf(match(model, '^(claude-fable-5-1|claude-fable-5-2|claude-mythos-5-1|claude-mythos-5-2|claude-opus-5-5|claude-opus-5-6|claude-sonnet-5-5|claude-sonnet-5-6|claude-haiku-5-5)\\z'), true, match(model, '^(claude-3-.*|claude-.*-4|claude-.*-4-.*|claude-fable-5|claude-mythos-5|claude-opus-5|claude-sonnet-5)\\z'), false, false)
          GROUP BY service
          HAVING value > 0
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 604800
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT service, toString(sum(u.without_beta)) AS without_beta,
              toString(sum(u.behavior_unset)) AS behavior_unset,
              sum(greatest(u.without_beta, u.behavior_unset)) AS value
          FROM prefixwatch.usage_rollup AS u
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND multiIf(match(model, '^(claude-fable-5-1|claude-fable-5-2|claude-mythos-5-1|claude-mythos-5-2|claude-opus-5-5|claude-opus-5-6|claude-sonnet-5-5|claude-sonnet-5-6|claude-haiku-5-5)\\z'), true, match(model, '^(claude-3-.*|claude-.*-4|claude-.*-4-.*|claude-fable-5|claude-mythos-5|claude-opus-5|claude-sonnet-5)\\z'), false, false)
          GROUP BY service
          HAVING value > 0
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-events
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 5d
  - uid: prefixwatch-traffic-stopped
    title: TrafficStopped
    condition: C
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}No span has reached prefixwatch since {{ $values.B.Labels.since }} UTC{{ else }}TrafficStopped could not read ClickHouse{{ end }}'
      description: '{{ if $values.B }}Before that, spans came in every half hour for a day.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=10'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 604800
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT part, value FROM (
          SELECT 'spans' AS part, toString(max(last)) AS since,
              dateDiff('minute', max(last), $__toTime_ms) AS value
          FROM (
              SELECT max(time) AS last
              FROM prefixwatch.pipeline_health
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND spans > 0
              GROUP BY toStartOfInterval(time, INTERVAL 30 MINUTE)
              ORDER BY last DESC
              LIMIT 48
          )
          HAVING count() = 48 AND max(last) - min(last) < 86400 AND value >= 30
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 604800
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT 'spans' AS part, toString(max(last)) AS since,
              dateDiff('minute', max(last), $__toTime_ms) AS value
          FROM (
              SELECT max(time) AS last
              FROM prefixwatch.pipeline_health
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND spans > 0
              GROUP BY toStartOfInterval(time, INTERVAL 30 MINUTE)
              ORDER BY last DESC
              LIMIT 48
          )
          HAVING count() = 48 AND max(last) - min(last) < 86400 AND value >= 30
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        expression: A
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    notification_settings:
      receiver: prefixwatch-states
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
