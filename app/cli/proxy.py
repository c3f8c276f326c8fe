import sys
from contextlib import ExitStack, closing

import click

from prefixwatch.cli.hook_options import hook_options
from prefixwatch.cli.options import setting, token
from prefixwatch.cli.running import listen_option, wait_until_stopped
from prefixwatch.core.log import log_to_stderr
from prefixwatch.core.server.listen import Address, is_loopback, listen, local_url


@click.command("proxy")
@setting("--upstream", metavar="URL", required=True)
@listen_option(4319)
@hook_options
@setting("--behind-gateway", is_flag=True)
@setting("--require-token", is_flag=True)
def command(
    upstream: str,
    address: str,
    add_beta: bool,
    recover: bool,
    recover_until: str | None,
    behind_gateway: bool,
    require_token: bool,
    capture: str | None,
) -> None:
    """Pass calls through to the upstream, and export a span for each, as the hook does.

    Spans go to PREFIXWATCH_ENDPOINT. Unless it listens on loopback, clients must send
    PREFIXWATCH_TOKEN as X-Prefixwatch-Token.
    """
    from prefixwatch.collector.captures.writer import CaptureWriter
    from prefixwatch.collector.hook.attempt import Observer
    from prefixwatch.collector.proxy.export_process import ExportProcess
    from prefixwatch.collector.proxy.server import proxying
    from prefixwatch.collector.proxy.upstream import Upstream
    from prefixwatch.collector.rewrite.recovery import Recovery

    recovery = Recovery(recover_until) if recover or recover_until else None
    server = Upstream(upstream)
    where, secret = Address.parse(address), token()
    if require_token and not secret:
        raise click.UsageError("--require-token needs PREFIXWATCH_TOKEN.")
    with ExitStack() as stack:
        listener = stack.enter_context(listen(where, secret))
        url = local_url(listener)
        log_to_stderr()
        _tune_process()
        exporter = stack.enter_context(closing(ExportProcess()))
        observers: list[Observer] = [exporter.submit]
        if capture:
            observers.append(CaptureWriter(capture))
        with proxying(
            listener,
            server,
            observers,
            # On loopback, the token is there for sending spans.
            token=secret if require_token or not is_loopback(where.host) else None,
            add_beta=add_beta,
            recovery=recovery,
            behind_gateway=behind_gateway,
        ):
            wait_until_stopped(url, f"forwarding to {server.origin}")


def _tune_process() -> None:
    # By default, the thread that records calls could keep traffic waiting for 5 ms at a time.
    sys.setswitchinterval(0.0002)
    if sys.platform != "win32":
        import resource

        # Each stream takes two sockets, and a common default allows 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
