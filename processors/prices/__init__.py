"""What tokens cost. Start at rates.py; docs/costs.md has the rules."""
