"""What the hook may change in a request. By default, nothing."""

from dataclasses import dataclass


@dataclass
class Options:
    add_beta: bool = False


options = Options()
