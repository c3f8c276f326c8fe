# Written by `prefixwatch grafana export`, which overwrites any edit.
apiVersion: 1
contactPoints:
- name: prefixwatch-incidents
  receivers:
  - uid: prefixwatch-incidents-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ if gt (len .Alerts.Firing) 1 }}
        This is one of {{ len .Alerts.Firing }}.{{ end }}{{ with $$a.Annotations.problem_url }}
        Problem: {{ . }}{{ end }}{{ with $$a.Annotations.incident_url }}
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
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ if gt (len .Alerts.Firing) 1 }}
        This is one of {{ len .Alerts.Firing }}.{{ end }}{{ with $$a.Annotations.problem_url }}
        Problem: {{ . }}{{ end }}{{ with $$a.Annotations.incident_url }}
        Incident: {{ . }}{{ end }}
        Runbook: {{ $$a.Annotations.runbook_url }}
    disableResolveMessage: false
- name: prefixwatch-events
  receivers:
  - uid: prefixwatch-events-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ if gt (len .Alerts.Firing) 1 }}
        This is one of {{ len .Alerts.Firing }}.{{ end }}{{ with $$a.Annotations.problem_url }}
        Problem: {{ . }}{{ end }}{{ with $$a.Annotations.incident_url }}
        Incident: {{ . }}{{ end }}
        Runbook: {{ $$a.Annotations.runbook_url }}
    disableResolveMessage: true
- name: prefixwatch-outages
  receivers:
  - uid: prefixwatch-outages-webhook
    type: webhook
    settings:
      url: $PREFIXWATCH_WEBHOOK
      httpMethod: POST
      title: '{{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}[{{ .Status | toUpper }}] {{ $$a.Labels.alertname }}: {{ $$a.Annotations.summary }}'
      message: |-
        {{ $$a := index .Alerts 0 }}{{ range .Alerts.Firing }}{{ if .StartsAt.After $$a.StartsAt }}{{ $$a = . }}{{ end }}{{ end }}{{ $$a.Annotations.description }}{{ if gt (len .Alerts.Firing) 1 }}
        This is one of {{ len .Alerts.Firing }}.{{ end }}{{ with $$a.Annotations.problem_url }}
        Problem: {{ . }}{{ end }}{{ with $$a.Annotations.incident_url }}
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
    execErrState: KeepLast
    labels: {}
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        {{ $values.B.Labels.whose_code }}Fix: {{ $values.B.Labels.fix }}
        This problem in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      call_site: '{{ if $values.B }}{{ $values.B.Labels.call_site }}{{ end }}'
      made_by: '{{ if $values.B }}{{ $values.B.Labels.made_by }}{{ end }}'
      framework: '{{ if $values.B }}{{ $values.B.Labels.framework }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      problem_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-problem?from=now-30d&to=now&var-problem={{ $labels.problem }}{{ end }}'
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
          SELECT service, environment, version, model, tenant, severity, problem, reason, cause, place, incident, conversation, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason = 'prefix_binding_mismatch' AND outcome != 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - service
      - environment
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
    execErrState: KeepLast
    labels: {}
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        {{ $values.B.Labels.whose_code }}Fix: {{ $values.B.Labels.fix }}
        This problem in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      call_site: '{{ if $values.B }}{{ $values.B.Labels.call_site }}{{ end }}'
      made_by: '{{ if $values.B }}{{ $values.B.Labels.made_by }}{{ end }}'
      framework: '{{ if $values.B }}{{ $values.B.Labels.framework }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      problem_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-problem?from=now-30d&to=now&var-problem={{ $labels.problem }}{{ end }}'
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
          SELECT service, environment, version, model, tenant, severity, problem, reason, cause, place, incident, conversation, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason = 'prefix_binding_mismatch' AND outcome = 'unreported' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - service
      - environment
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
    execErrState: KeepLast
    labels: {}
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}{{ $values.B.Labels.reason }} ({{ $values.B.Labels.outcome }}) in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.full_finding }}.
        {{ $values.B.Labels.whose_code }}Fix: {{ $values.B.Labels.fix }}
        This problem in the last hour: requests {{ $values.B.Labels.requests }}, incidents {{ $values.B.Labels.incidents }}, cache waste {{ $values.B.Labels.dollars }}.{{ end }}
      cause: '{{ if $values.B }}{{ $values.B.Labels.known_cause }}{{ end }}'
      first_changed: '{{ if $values.B }}{{ $values.B.Labels.known_first_changed }}{{ end }}'
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      call_site: '{{ if $values.B }}{{ $values.B.Labels.call_site }}{{ end }}'
      made_by: '{{ if $values.B }}{{ $values.B.Labels.made_by }}{{ end }}'
      framework: '{{ if $values.B }}{{ $values.B.Labels.framework }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      incident_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-incident?from=now-30d&to=now&var-incident={{ $labels.incident }}{{ end }}'
      problem_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-problem?from=now-30d&to=now&var-problem={{ $labels.problem }}{{ end }}'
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
          SELECT service, environment, version, model, tenant, severity, problem, reason, cause, place, incident, conversation, outcome, first_changed, value FROM (
          SELECT
              argMax(o.service, earliness) AS service,
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason != 'prefix_binding_mismatch' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
              argMax(o.environment, earliness) AS environment,
              argMax(o.version, earliness) AS version,
              argMax(o.model, earliness) AS model,
              argMax(o.tenant, earliness) AS tenant,
              argMax(o.severity, earliness) AS severity,
              argMax(o.problem, earliness) AS problem,
              argMax(o.reason, earliness) AS reason,
              argMax(o.cause, earliness) AS cause,
              argMax(o.place, earliness) AS place,
              argMax(o.incident, earliness) AS incident,
              argMax(o.conversation, earliness) AS conversation,
              argMax(o.outcome, earliness) AS outcome,
              argMax(o.first_changed, earliness) AS first_changed,
              argMax(o.request_id, earliness) AS request_id,
              argMax(o.trace_id, earliness) AS trace_id,
              argMax(o.problem, (attributed, earliness)) AS known_problem,
              argMax(o.cause, (attributed, earliness)) AS known_cause,
              argMax(o.place, (attributed, earliness)) AS known_place,
              argMax(o.first_changed, (attributed, earliness)) AS known_first_changed,
              argMax(o.detail, (attributed, earliness)) AS detail,
              argMax(o.fix, (attributed, earliness)) AS fix,
              argMax(o.call_site, (attributed, earliness)) AS call_site,
              argMax(o.made_by, (attributed, earliness)) AS made_by,
              argMax(o.framework, (attributed, earliness)) AS framework,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(known_cause, if(known_first_changed = '', '', ' at '), known_first_changed) AS finding,
              concat(finding, if(detail = '', '', concat(' (', detail, ')')), if(max(attributed), '',
                  '. If the producer is only late, the incident link will show the cause, with no new alert'
              )) AS full_finding,
              toString(any(shown.2)) AS requests,
              toString(any(shown.3)) AS incidents,
              ifNull(toDecimalString(any(shown.4) AS usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              toString(any(group_active)) AS active,
              toString(any(group_total)) AS total,
              any(group_requests) AS value
          FROM (
              SELECT * FROM prefixwatch.incident_openings WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
          ) AS o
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
                  SELECT opening, opened, first_problem, events,
                      (alert, sum(events) OVER by_cause, countIf(events > 0) OVER by_cause,
                          sum(events_usd) OVER by_cause) AS item
                  FROM (
                      SELECT alert, max(earliest) AS opening, min(found) AS opened,
                          argMax(its_problem, earliest) AS first_problem,
                          argMax(its_problem, (has_cause, earliest)) AS known_problem,
                          sum(failed) AS events, sum(failed_usd) AS events_usd
                      FROM (
                          SELECT id, edit, argMax(o.alert, earliness) AS alert, max(earliness) AS earliest,
                              min(ingested) AS found, max(attributed) AS has_cause,
                              argMax(problem_key, earliness) AS its_problem
                          FROM prefixwatch.incident_openings AS o
                          WHERE reason != 'prefix_binding_mismatch' AND ingested <= $__toTime_ms
                          GROUP BY id, edit
                      ) AS edits
                      LEFT JOIN (
                          SELECT cityHash64(incident, outcome = 'unreported') AS id,
                              cityHash64(cause, place) AS edit, count() AS failed, sum(wasted_usd) AS failed_usd
                          FROM prefixwatch.mismatches
                          WHERE reason != 'prefix_binding_mismatch' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
                          GROUP BY id, edit
                      ) AS recent USING (id, edit)
                      GROUP BY alert
                  )
                  WINDOW by_cause AS (PARTITION BY known_problem)
              )
              GROUP BY first_problem
              HAVING group_requests > 0
          ) AS firing ON o.alert = firing.shown.1
          GROUP BY o.alert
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - service
      - environment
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
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }} {{ $values.B.Labels.version }}: replies are sent back without their thinking{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}Requests in the last hour: {{ $values.B.Labels.requests }}.
        Fix: {{ $values.B.Labels.fix }}{{ end }}
      problem_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-problem?from=now-30d&to=now&var-problem={{ $labels.problem }}{{ end }}'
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
          SELECT service, environment, version, problem, value FROM (
          SELECT service, environment, version, problem, any(w.fix) AS fix, toString(value) AS requests,
              uniqExact(key) AS value
          FROM prefixwatch.failures AS w
          WHERE type = 'warning' AND kind = 'thinking_stripped' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, environment, version, problem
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
          SELECT service, environment, version, problem, any(w.fix) AS fix, toString(value) AS requests,
              uniqExact(key) AS value
          FROM prefixwatch.failures AS w
          WHERE type = 'warning' AND kind = 'thinking_stripped' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, environment, version, problem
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - service
      - environment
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
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: the edit behind some mismatches cannot be named ({{ $values.B.Labels.cause }}){{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
          SELECT service, environment, cause, value FROM (
          SELECT service, environment, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
              toString(value) AS requests, count() AS value
          FROM prefixwatch.mismatches AS m
          WHERE cause IN ('producer_unseen', 'not_comparable', 'unexplained')
              AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, environment, cause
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
          SELECT service, environment, cause, argMax(m.fix, time) AS fix, argMax(incident, time) AS example,
              toString(value) AS requests, count() AS value
          FROM prefixwatch.mismatches AS m
          WHERE cause IN ('producer_unseen', 'not_comparable', 'unexplained')
              AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
          GROUP BY service, environment, cause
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - service
      - environment
      - cause
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-cache-waste
    title: CacheWaste
    condition: C
    for: 5m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: cache misses wasted {{ $values.B.Labels.dollars }} in the last hour{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
          SELECT service, environment, value FROM (
          SELECT service, environment, argMax(m.cause, usd) AS cause, argMax(advice, usd) AS fix,
              toDecimalString(value, 2) AS wasted_usd, concat('$', wasted_usd) AS dollars, sum(usd) AS value
          FROM (
              SELECT service, environment, cause, ifNull(sum(wasted_usd), 0) AS usd, argMax(fix, time) AS advice
              FROM prefixwatch.cache_misses
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND NOT hasAny([cause, edit, also], ['cheaper_model', 'agent_switched'])
              GROUP BY service, environment, cause
          ) AS m
          GROUP BY service, environment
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
          SELECT service, environment, argMax(m.cause, usd) AS cause, argMax(advice, usd) AS fix,
              toDecimalString(value, 2) AS wasted_usd, concat('$', wasted_usd) AS dollars, sum(usd) AS value
          FROM (
              SELECT service, environment, cause, ifNull(sum(wasted_usd), 0) AS usd, argMax(fix, time) AS advice
              FROM prefixwatch.cache_misses
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms AND NOT hasAny([cause, edit, also], ['cheaper_model', 'agent_switched'])
              GROUP BY service, environment, cause
          ) AS m
          GROUP BY service, environment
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
      - environment
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-hit-rate-fell
    title: HitRateFell
    condition: C
    for: 15m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }} {{ $values.B.Labels.version }}: the cache hit rate fell to {{ $values.B.Labels.percent }}%{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
          SELECT service, environment, version, value FROM (
          SELECT service, environment, version, previous_version,
              toDecimalString(100 * rate, 0) AS percent,
              toDecimalString(100 * previous_rate, 0) AS previous_percent,
              round(100 * (previous_rate - rate), 1) AS value
          FROM (
              SELECT service, environment, version, began, ended, rate,
                  lagInFrame(version) OVER deploys AS previous_version,
                  lagInFrame(rate) OVER deploys AS previous_rate
              FROM (
                  SELECT service, environment, toString(version) AS version, min(time) AS began, max(time) AS ended,
                      sum(cache_read_tokens) / greatest(1, sum(
                          cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens + input_tokens
                      )) AS rate
                  FROM prefixwatch.usage_rollup
                  WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
                  GROUP BY service, environment, version
                  HAVING sum(requests - failed) >= 100
              )
              WINDOW deploys AS (PARTITION BY service, environment ORDER BY began, version)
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
          SELECT service, environment, version, previous_version,
              toDecimalString(100 * rate, 0) AS percent,
              toDecimalString(100 * previous_rate, 0) AS previous_percent,
              round(100 * (previous_rate - rate), 1) AS value
          FROM (
              SELECT service, environment, version, began, ended, rate,
                  lagInFrame(version) OVER deploys AS previous_version,
                  lagInFrame(rate) OVER deploys AS previous_rate
              FROM (
                  SELECT service, environment, toString(version) AS version, min(time) AS began, max(time) AS ended,
                      sum(cache_read_tokens) / greatest(1, sum(
                          cache_read_tokens + cache_write_5m_tokens + cache_write_1h_tokens + input_tokens
                      )) AS rate
                  FROM prefixwatch.usage_rollup
                  WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
                  GROUP BY service, environment, version
                  HAVING sum(requests - failed) >= 100
              )
              WINDOW deploys AS (PARTITION BY service, environment ORDER BY began, version)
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
      - environment
      - version
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-pipeline-silent
    title: PipelineSilent
    condition: C
    for: 3m
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}No prefixwatch processor is running{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
      receiver: prefixwatch-outages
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
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch is {{ $values.B.Labels.seconds }} s behind{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch is losing data: {{ $values.B.Labels.loss }} in {{ $values.B.Labels.origin }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
              ARRAY JOIN ['dead_letters', 'analysis_errors', 'expired_records'] AS loss,
                  [dead_letters, analysis_errors, expired_records] AS amount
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
              ARRAY JOIN ['dead_letters', 'analysis_errors', 'expired_records'] AS loss,
                  [dead_letters, analysis_errors, expired_records] AS amount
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
  - uid: prefixwatch-disk-low
    title: DiskLow
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch''s disk has only {{ $values.B.Labels.free }} left{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: '{{ if $values.B }}When it is full, spans are refused and mismatches cannot alert.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=13'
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
          SELECT 'storage' AS part, formatReadableSize(argMax(disk_free_bytes, time)) AS free, 1 AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING max(disk_low)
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
          SELECT 'storage' AS part, formatReadableSize(argMax(disk_free_bytes, time)) AS free, 1 AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING max(disk_low)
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
  - uid: prefixwatch-data-damaged
    title: DataDamaged
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch has set aside stored data that it cannot read (parts: {{ $values.B.Labels.parts }}){{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: '{{ if $values.B }}The rest is analysed as usual. Totals may be too low.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=14'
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
          SELECT 'storage' AS part, toString(value) AS parts, max(damaged_parts) AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          HAVING value > 0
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
          SELECT 'storage' AS part, toString(value) AS parts, max(damaged_parts) AS value
          FROM prefixwatch.pipeline_health
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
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
      receiver: prefixwatch-states
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-contact-failing
    title: ContactFailing
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch cannot notify {{ $values.B.Labels.contact }}: {{ $values.B.Labels.error }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: '{{ if $values.B }}What it is owed is kept, and sent when it takes notifications again.{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=17'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 300
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT contact, value FROM (
          SELECT contact, argMax(c.error, time) AS error, 1 AS value
          FROM prefixwatch.contact_states AS c
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          GROUP BY contact
          HAVING error != ''
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 300
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT contact, argMax(c.error, time) AS error, 1 AS value
          FROM prefixwatch.contact_states AS c
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
          GROUP BY contact
          HAVING error != ''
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
      receiver: prefixwatch-outages
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-processing-failing
    title: ProcessingFailing
    condition: C
    for: 20s
    noDataState: OK
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch fails at {{ $values.B.Labels.task }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: '{{ if $values.B }}Mismatches may not alert until that is put right. {{ $values.B.Labels.error }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=18'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 60
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT task, value FROM (
          SELECT arrayJoin(tasks) AS task, 'Its log has the error.' AS error, count() AS value
          FROM (
              SELECT argMax(failing, time) AS tasks
              FROM prefixwatch.pipeline_health
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              GROUP BY processor
          )
          GROUP BY task
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 60
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT arrayJoin(tasks) AS task, 'Its log has the error.' AS error, count() AS value
          FROM (
              SELECT argMax(failing, time) AS tasks
              FROM prefixwatch.pipeline_health
              WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              GROUP BY processor
          )
          GROUP BY task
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
      receiver: prefixwatch-outages
      group_by:
      - grafana_folder
      - alertname
      group_wait: 5s
      group_interval: 5m
      repeat_interval: 1d
  - uid: prefixwatch-rules-failing
    title: RulesFailing
    condition: C
    for: 2m
    noDataState: OK
    execErrState: Alerting
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}prefixwatch cannot run the alert rule {{ $values.B.Labels.rule }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: '{{ if $values.B }}It will not alert until it can. {{ $values.B.Labels.error }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=19'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 60
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT rule, value FROM (
          SELECT 'all' AS rule, '' AS error, (
              (SELECT count() FROM prefixwatch.problems WHERE state != '')
              + (SELECT count() FROM prefixwatch.incident_openings WHERE ingested >= $__fromTime_ms)
              + (SELECT sum(requests) FROM prefixwatch.usage_rollup WHERE time >= $__fromTime_ms)
              + (SELECT count() FROM prefixwatch.pipeline_health WHERE time >= $__fromTime_ms)
          ) AS value
          WHERE value < 0
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 60
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT 'all' AS rule, '' AS error, (
              (SELECT count() FROM prefixwatch.problems WHERE state != '')
              + (SELECT count() FROM prefixwatch.incident_openings WHERE ingested >= $__fromTime_ms)
              + (SELECT sum(requests) FROM prefixwatch.usage_rollup WHERE time >= $__fromTime_ms)
              + (SELECT count() FROM prefixwatch.pipeline_health WHERE time >= $__fromTime_ms)
          ) AS value
          WHERE value < 0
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
      receiver: prefixwatch-outages
      group_by:
      - grafana_folder
      - alertname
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
    execErrState: KeepLast
    labels:
      severity: info
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.service }}: some requests leave mismatch reporting or handling unset{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              AND model IN (SELECT model FROM prefixwatch.checked_models FINAL WHERE runs_check)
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
          WHERE time >= $__fromTime_ms AND time <= $__toTime_ms
              AND model IN (SELECT model FROM prefixwatch.checked_models FINAL WHERE runs_check)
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
    execErrState: KeepLast
    labels:
      severity: warning
    annotations:
      summary: '{{ if $values.B }}No span has reached prefixwatch since {{ $values.B.Labels.since }} UTC{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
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
- name: prefixwatch-30s
  folder: prefixwatch
  interval: 30s
  rules:
  - uid: prefixwatch-problem
    title: Problem
    condition: C
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels: {}
    annotations:
      summary: '{{ if $values.B }}{{ $values.B.Labels.kind }} in {{ $values.B.Labels.deploy }}: {{ $values.B.Labels.finding }}{{ else }}Grafana cannot read prefixwatch''s ClickHouse{{ end }}'
      description: |-
        {{ if $values.B }}Problem {{ $values.B.Labels.problem }} is {{ $values.B.Labels.state }}. {{ $values.B.Labels.example }}
        {{ $values.B.Labels.whose_code }}Fix: {{ $values.B.Labels.fix }}
        In the last day: requests {{ $values.B.Labels.requests }} ({{ $values.B.Labels.rejected }} got a 400), conversations {{ $values.B.Labels.conversations }}, tenants {{ $values.B.Labels.tenants }}, cache waste {{ $values.B.Labels.dollars }}. By version: {{ $values.B.Labels.versions }}.{{ end }}
      detail: '{{ if $values.B }}{{ $values.B.Labels.detail }}{{ end }}'
      fix: '{{ if $values.B }}{{ $values.B.Labels.fix }}{{ end }}'
      call_site: '{{ if $values.B }}{{ $values.B.Labels.call_site }}{{ end }}'
      made_by: '{{ if $values.B }}{{ $values.B.Labels.made_by }}{{ end }}'
      framework: '{{ if $values.B }}{{ $values.B.Labels.framework }}{{ end }}'
      requests: '{{ if $values.B }}{{ $values.B.Labels.requests }}{{ end }}'
      incidents: '{{ if $values.B }}{{ $values.B.Labels.incidents }}{{ end }}'
      wasted_usd: '{{ if $values.B }}{{ $values.B.Labels.wasted_usd }}{{ end }}'
      request_id: '{{ if $values.B }}{{ $values.B.Labels.request_id }}{{ end }}'
      trace_id: '{{ if $values.B }}{{ $values.B.Labels.trace_id }}{{ end }}'
      version: '{{ if $values.B }}{{ $values.B.Labels.version }}{{ end }}'
      incident: '{{ if $values.B }}{{ $values.B.Labels.incident }}{{ end }}'
      tenant: '{{ if $values.B }}{{ $values.B.Labels.tenant }}{{ end }}'
      conversation: '{{ if $values.B }}{{ $values.B.Labels.conversation }}{{ end }}'
      problem_url: '{{ if $values.B }}{{ externalURL }}d/prefixwatch-problem?from=now-30d&to=now&var-problem={{ $labels.problem }}{{ end }}'
      runbook_url: '{{ externalURL }}d/prefixwatch-runbooks?viewPanel=15'
    data:
    - refId: A
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 86400
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT severity, problem, service, environment, kind, cause, place, state, stage, wave, value FROM (
          SELECT
              problem, service, environment, kind, cause, place, state, severity, wave,
              concat(closed, ' ', rejecting, ' ', surge) AS stage,
              toString(ifNull(toUnixTimestamp64Milli(resolved_at), 0)) AS closed,
              toString(toUInt8(p.rejecting)) AS rejecting,
              toString(p.surge) AS surge,
              toString(toUnixTimestamp64Milli(p.first_seen)) AS began,
              toString(toUnixTimestamp64Milli(last_found)) AS found,
              resolved_in,
              by_version[1].2 AS version,
              arrayStringConcat(arrayMap(each -> concat(if(each.2 = '', 'none', each.2), ': ',
                  toString(each.1)), arraySlice(by_version, 1, 5)), ', ') AS versions,
              latest_first_changed AS first_changed,
              latest_detail AS detail,
              latest_incident AS incident,
              latest_request_id AS request_id,
              latest_trace_id AS trace_id,
              latest_tenant AS tenant,
              latest_conversation AS conversation,
              latest_call_site AS call_site,
              latest_made_by AS made_by,
              latest_framework AS framework,
              concat(rollout_advice, latest_fix) AS fix,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(cause, if(place = '', '', ' at '), place) AS finding,
              concat('Latest: ', arrayStringConcat(arrayFilter(part -> part != '', [
                  first_changed, detail, request_id, if(tenant = '', '', concat('tenant ', tenant)),
                  if(conversation = '', '', concat('conversation ', conversation))
              ]), '; '), '.') AS example,
              toString(failed) AS requests,
              toString(refused) AS rejected,
              toString(incident_count) AS incidents,
              toString(conversation_count) AS conversations,
              toString(tenant_count) AS tenants,
              ifNull(toDecimalString(usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              greatest(failed, 1) AS value
          FROM (
              SELECT * FROM (
                  SELECT *, if(
                      uniqExact(service) OVER (
                          ORDER BY toUInt32(first_seen) RANGE BETWEEN 60 PRECEDING AND 10 FOLLOWING
                      ) >= 5,
                      concat('many at ', toString(toStartOfHour(first_seen))), problem
                  ) AS wave
                  FROM prefixwatch.problems WHERE severity != 'info'
              )
              WHERE state IN ('open', 'regressed')
                  AND last_found >= (SELECT min(applied) FROM prefixwatch.migrations WHERE number = 10)
                  AND (cause != 'producer_unseen' OR first_seen <= $__toTime_ms - INTERVAL 30 SECOND)
          ) AS p
          LEFT JOIN (
              SELECT problem_key, uniqExact(key) AS failed, countIf(outcome = 'rejected') AS refused,
                  uniqExactIf(incident, incident != '') AS incident_count,
                  uniqExact(conversation_hash) AS conversation_count,
                  uniqExactIf(tenant, tenant != '') AS tenant_count,
                  sum(wasted_usd) AS usd,
                  argMax(first_changed, (own, time, key)) AS latest_first_changed,
                  argMax(detail, (own, time, key)) AS latest_detail,
                  argMax(fix, (own, time, key)) AS latest_fix,
                  argMax(incident, (own, time, key)) AS latest_incident,
                  argMax(request_id, (own, time, key)) AS latest_request_id,
                  argMax(trace_id, (own, time, key)) AS latest_trace_id,
                  argMax(tenant, (own, time, key)) AS latest_tenant,
                  argMax(conversation, (own, time, key)) AS latest_conversation,
                  argMax(call_site, (own, time, key)) AS latest_call_site,
                  argMax(made_by, (own, time, key)) AS latest_made_by,
                  argMax(framework, (own, time, key)) AS latest_framework,
                  arrayReverseSort(arrayZip(
                      (sumMap([toString(version)], [1]) AS counts).2, counts.1)) AS by_version
              FROM prefixwatch.failures
              WHERE type != 'cache_miss' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
              GROUP BY problem_key
          ) AS recent USING (problem_key)
          )
        queryType: table
        format: 1
        pluginVersion: 4.20.0
    - refId: B
      datasourceUid: prefixwatch
      relativeTimeRange:
        from: 86400
        to: 0
      model:
        refId: B
        datasource:
          type: grafana-clickhouse-datasource
          uid: prefixwatch
        editorType: sql
        rawSql: |-
          SELECT
              problem, service, environment, kind, cause, place, state, severity, wave,
              concat(closed, ' ', rejecting, ' ', surge) AS stage,
              toString(ifNull(toUnixTimestamp64Milli(resolved_at), 0)) AS closed,
              toString(toUInt8(p.rejecting)) AS rejecting,
              toString(p.surge) AS surge,
              toString(toUnixTimestamp64Milli(p.first_seen)) AS began,
              toString(toUnixTimestamp64Milli(last_found)) AS found,
              resolved_in,
              by_version[1].2 AS version,
              arrayStringConcat(arrayMap(each -> concat(if(each.2 = '', 'none', each.2), ': ',
                  toString(each.1)), arraySlice(by_version, 1, 5)), ', ') AS versions,
              latest_first_changed AS first_changed,
              latest_detail AS detail,
              latest_incident AS incident,
              latest_request_id AS request_id,
              latest_trace_id AS trace_id,
              latest_tenant AS tenant,
              latest_conversation AS conversation,
              latest_call_site AS call_site,
              latest_made_by AS made_by,
              latest_framework AS framework,
              concat(rollout_advice, latest_fix) AS fix,
              concat(service, if(version = '', '', ' '), version,
                  if(environment = '', '', concat(' (', environment, ')'))) AS deploy,
              concat(
                  if(made_by = '', '', concat('Made by: ', made_by,
                      if(framework = '', '', concat(' (', framework, ')')), '\n')),
                  if(call_site = '', '', concat('Called from: ', call_site, '\n'))) AS whose_code,
              concat(cause, if(place = '', '', ' at '), place) AS finding,
              concat('Latest: ', arrayStringConcat(arrayFilter(part -> part != '', [
                  first_changed, detail, request_id, if(tenant = '', '', concat('tenant ', tenant)),
                  if(conversation = '', '', concat('conversation ', conversation))
              ]), '; '), '.') AS example,
              toString(failed) AS requests,
              toString(refused) AS rejected,
              toString(incident_count) AS incidents,
              toString(conversation_count) AS conversations,
              toString(tenant_count) AS tenants,
              ifNull(toDecimalString(usd, 4), '') AS wasted_usd,
              ifNull(concat('$', if(usd < 1, toDecimalString(usd, 4), toDecimalString(usd, 2))), 'unpriced') AS dollars,
              greatest(failed, 1) AS value
          FROM (
              SELECT * FROM (
                  SELECT *, if(
                      uniqExact(service) OVER (
                          ORDER BY toUInt32(first_seen) RANGE BETWEEN 60 PRECEDING AND 10 FOLLOWING
                      ) >= 5,
                      concat('many at ', toString(toStartOfHour(first_seen))), problem
                  ) AS wave
                  FROM prefixwatch.problems WHERE severity != 'info'
              )
              WHERE state IN ('open', 'regressed')
                  AND last_found >= (SELECT min(applied) FROM prefixwatch.migrations WHERE number = 10)
                  AND (cause != 'producer_unseen' OR first_seen <= $__toTime_ms - INTERVAL 30 SECOND)
          ) AS p
          LEFT JOIN (
              SELECT problem_key, uniqExact(key) AS failed, countIf(outcome = 'rejected') AS refused,
                  uniqExactIf(incident, incident != '') AS incident_count,
                  uniqExact(conversation_hash) AS conversation_count,
                  uniqExactIf(tenant, tenant != '') AS tenant_count,
                  sum(wasted_usd) AS usd,
                  argMax(first_changed, (own, time, key)) AS latest_first_changed,
                  argMax(detail, (own, time, key)) AS latest_detail,
                  argMax(fix, (own, time, key)) AS latest_fix,
                  argMax(incident, (own, time, key)) AS latest_incident,
                  argMax(request_id, (own, time, key)) AS latest_request_id,
                  argMax(trace_id, (own, time, key)) AS latest_trace_id,
                  argMax(tenant, (own, time, key)) AS latest_tenant,
                  argMax(conversation, (own, time, key)) AS latest_conversation,
                  argMax(call_site, (own, time, key)) AS latest_call_site,
                  argMax(made_by, (own, time, key)) AS latest_made_by,
                  argMax(framework, (own, time, key)) AS latest_framework,
                  arrayReverseSort(arrayZip(
                      (sumMap([toString(version)], [1]) AS counts).2, counts.1)) AS by_version
              FROM prefixwatch.failures
              WHERE type != 'cache_miss' AND ingested >= $__fromTime_ms AND ingested <= $__toTime_ms AND NOT has(tags, 'backfill')
              GROUP BY problem_key
          ) AS recent USING (problem_key)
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
      receiver: prefixwatch-incidents
      group_by:
      - grafana_folder
      - alertname
      - severity
      - wave
      group_wait: 300d
      group_interval: 1m
      repeat_interval: 1d
