"""Grafana dashboards, the web page and the HTML report."""
