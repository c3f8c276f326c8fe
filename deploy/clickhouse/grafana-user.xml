<!-- Whoever can open a dashboard can send SQL as this user, so it can only read prefixwatch. -->
<clickhouse>
  <profiles>
    <grafana>
      <readonly>1</readonly>
      <constraints>
        <!-- Grafana's plugin sets it on each query. -->
        <max_execution_time><changeable_in_readonly/></max_execution_time>
      </constraints>
    </grafana>
  </profiles>
  <users>
    <grafana>
      <password from_env="PREFIXWATCH_DATASOURCE_PASSWORD"/>
      <networks><ip>::/0</ip></networks>
      <profile>grafana</profile>
      <grants><query>GRANT SELECT ON prefixwatch.*</query></grants>
    </grafana>
  </users>
</clickhouse>
