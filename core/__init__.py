"""What the collector, processors, dashboards and alerts share. Start at exchange.py."""
