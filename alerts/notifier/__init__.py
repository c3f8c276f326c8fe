"""Evaluates the rules and notifies contacts, for those who have no Grafana to do it.

Start at notifier.py. dispatcher.py decides what a contact is owed about alerts, and problems.py
what people are owed about problems.
"""

from prefixwatch.alerts.notifier.notifier import Notifier

__all__ = ["Notifier"]
