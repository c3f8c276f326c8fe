"""Which models run the prefix check, and whose thinking each can read.

The facts are in core/models.toml. These functions also know the deployments that users name.
"""

from prefixwatch.core.models import is_listed, load_rules, matches
from prefixwatch.processors.prices.price_file import cached_until_prices_change, real_model


@cached_until_prices_change
def runs_check(model: str) -> bool | None:
    """None for a model that no rule names."""
    model = real_model(model)
    for rules in load_rules():
        if matches(model, rules.checked):
            return True
        if matches(model, rules.unchecked):
            return False
    return None


@cached_until_prices_change
def can_read(reader: str, producer: str) -> bool:
    reader, producer = real_model(reader), real_model(producer)
    for rules in load_rules():
        if producer in rules.readers:
            return reader == producer or matches(reader, rules.readers[producer])
    return True


def loses_thinking(reader: str, producer: str) -> bool:
    """True only where it is documented that the reader cannot read the producer's thinking."""
    if can_read(reader, producer):
        return False
    documented = any(real_model(reader) in rules.readers for rules in load_rules())
    return documented or runs_check(reader) is False


@cached_until_prices_change
def is_account_bound(model: str) -> bool:
    return is_listed(real_model(model), lambda rules: rules.account_bound)
