# Written by `prefixwatch grafana export`, which overwrites any edit.
apiVersion: 1
providers:
- name: prefixwatch
  type: file
  folder: prefixwatch
  options:
    path: /etc/grafana/provisioning/dashboards/prefixwatch
