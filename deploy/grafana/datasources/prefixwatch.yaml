# Written by `prefixwatch grafana export`, which overwrites any edit.
apiVersion: 1
datasources:
- uid: prefixwatch
  name: prefixwatch
  type: grafana-clickhouse-datasource
  access: proxy
  jsonData:
    host: clickhouse
    port: 8123
    protocol: http
    secure: false
    username: grafana
    defaultDatabase: prefixwatch
  secureJsonData:
    password: $PREFIXWATCH_DATASOURCE_PASSWORD
