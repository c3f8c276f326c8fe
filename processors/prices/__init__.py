"""What tokens cost. The rules are in docs/costs.md."""
