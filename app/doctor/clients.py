"""Lists the Claude clients that are installed here, and whether the hook sees each."""

from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from prefixwatch.collector.call import Call
from prefixwatch.collector.hook import watching
from prefixwatch.doctor import Check

_USE_THE_PROXY = "Upgrade prefixwatch, or point this client at `prefixwatch proxy`."


class _Client(NamedTuple):
    distribution: str
    sends_through: tuple[str, ...]
    """The modules that it may send through. The hook must have patched all that are installed."""
    oldest: tuple[int, ...] = ()


_CLIENTS = (
    _Client("anthropic", ("httpx", "httpx2"), oldest=(0, 73)),
    _Client("litellm", ("httpx", "httpx2")),
    _Client("botocore", ("botocore.endpoint",)),
    _Client("aiobotocore", ("aiobotocore.endpoint",)),
)
_UNSEEN = {
    "claude-agent-sdk": (
        "calls Claude from a program of its own",
        "Run `prefixwatch proxy`, and set ANTHROPIC_BASE_URL to it.",
    ),
    "aws-sdk-bedrock-runtime": ("has an HTTP client of its own", "Call Bedrock through boto3."),
}


def check_clients() -> Iterator[Check]:
    checks = [_check(x, installed) for x in _CLIENTS if (installed := _version(x.distribution))]
    for distribution, (reason, fix) in _UNSEEN.items():
        if installed := _version(distribution):
            found = f"{distribution} {installed} is not watched: it {reason}"
            checks.append(Check("clients", "warn", found, fix))
    yield from checks
    if not checks:
        yield Check(
            "clients",
            "warn",
            "no Claude client is installed in this environment",
            "Run `doctor` where the application runs. Other languages need `prefixwatch proxy`.",
        )


def _check(client: _Client, installed: str) -> Check:
    name = f"{client.distribution} {installed}"
    if not _is_watched(client):
        return Check("clients", "fail", f"{name} is not watched", _USE_THE_PROXY)
    if tuple(int(n) for n in installed.split(".")[:2] if n.isdecimal()) < client.oldest:
        oldest = ".".join(map(str, client.oldest))
        return Check("clients", "warn", f"{name} is watched, but untested", f"Upgrade to {oldest}.")
    return Check("clients", "ok", f"{name} is watched")


def _is_watched(client: _Client) -> bool:
    """Turns the hook on for a moment, and asks whether it could patch what the client uses."""
    modules = [name for name in client.sends_through if _can_import(name)]
    watching.attach(_ignore)
    try:
        return bool(modules) and all(map(watching.is_patched, modules))
    finally:
        watching.detach(_ignore)


def _can_import(module: str) -> bool:
    try:
        import_module(module)
    except ImportError:
        return False
    return True


def _version(distribution: str) -> str:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return ""


def _ignore(call: Call) -> None:
    pass
