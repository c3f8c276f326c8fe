"""What the hook may change in a request. By default, nothing."""

from dataclasses import dataclass

from prefixwatch.collector.rewrite.recovery import Recovery


@dataclass
class Options:
    add_beta: bool = False
    recovery: Recovery | None = None


options = Options()
