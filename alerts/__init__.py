"""Alert rules, their Grafana provisioning and the one-machine notifier. Start at rules.py."""
