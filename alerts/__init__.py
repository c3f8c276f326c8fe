"""Alert rules, their Grafana provisioning and the one-machine notifier."""
