"""Sets Grafana up with the rules, as provisioning files or over HTTP. Start at rule_groups.py."""
