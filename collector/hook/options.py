"""What `instrument` has set for the whole process. By default, no request is changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prefixwatch.collector.export.exporter import Exporter
    from prefixwatch.collector.rewrite.recovery import Recovery


@dataclass
class Options:
    add_beta: bool = False
    recovery: "Recovery | None" = None
    exporter: "Exporter | None" = None


options = Options()
