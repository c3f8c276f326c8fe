"""Grafana dashboards, the web page and the HTML report. Start at page/ or grafana/."""
