"""What the collector, processors, dashboards and alerts share."""
