"""Python runs this as it starts, because `prefixwatch run` puts its folder on PYTHONPATH.

The program may start other Pythons of any version, which need not have prefixwatch.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


def _turn_the_hook_on() -> None:
    if find_spec("prefixwatch"):
        from prefixwatch.collector.hook.automatic import Instrumentor

        Instrumentor().instrument()
    elif any(find_spec(client) for client in ("anthropic", "botocore", "litellm")):
        sys.stderr.write(
            f"prefixwatch is not installed for {sys.executable}, so its calls are not watched.\n"
        )


try:
    _run_the_one_that_this_hides()
finally:
    _turn_the_hook_on()
