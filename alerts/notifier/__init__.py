"""Evaluates the rules and notifies contacts, for those who have no Grafana to do it."""

from prefixwatch.alerts.notifier.notifier import Notifier

__all__ = ["Notifier"]
