"""Dollars as people read them."""


def usd(amount: float | None) -> str:
    """To the cent, except that an amount under half a cent does not look like nothing."""
    if amount is None:
        return "no price"
    sign, size = "-" * (amount < 0), abs(amount)
    if 0 < size < 0.005:
        return f"{sign}${size:.4f}" if size >= 0.00005 else f"{sign}<$0.0001"
    return f"{sign}${size:,.2f}"
