import sys
from contextlib import ExitStack, closing

import click

from prefixwatch.cli.options import setting, token
from prefixwatch.cli.running import listen_option, wait_until_stopped
from prefixwatch.core.log import log_to_stderr
from prefixwatch.core.server.listen import Address, listen, local_url


@click.command("proxy")
@setting("--upstream", metavar="URL", required=True, help="Such as https://api.anthropic.com.")
@listen_option(4319)
@setting("--add-beta", is_flag=True, help="Have the API report the thinking that it drops.")
@setting("--recover", is_flag=True, help="Retry a binding 400 once, without the stale thinking.")
@setting("--recover-until", metavar="DATE", help="Recover, but only before this date (UTC).")
@setting("--behind-gateway", is_flag=True, help="The client is a gateway, such as LiteLLM.")
@setting(
    "--capture",
    type=click.Path(dir_okay=False),
    help="Also append each call, with its full text, to this file, for `audit`.",
)
def command(
    upstream: str,
    address: str,
    add_beta: bool,
    recover: bool,
    recover_until: str | None,
    behind_gateway: bool,
    capture: str | None,
) -> None:
    """Pass calls through to the upstream, and export a span for each, as the hook does.

    Spans go to PREFIXWATCH_ENDPOINT. With PREFIXWATCH_TOKEN set, clients must send it as
    X-Prefixwatch-Token.
    """
    from prefixwatch.collector.captures.writer import CaptureWriter
    from prefixwatch.collector.hook.attempt import Observer
    from prefixwatch.collector.proxy.export_process import ExportProcess
    from prefixwatch.collector.proxy.server import proxying
    from prefixwatch.collector.proxy.upstream import Upstream
    from prefixwatch.collector.rewrite.recovery import Recovery

    try:
        recovery = Recovery(recover_until) if recover or recover_until else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--recover-until") from None
    server = Upstream(upstream)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(Address.parse(address), token()))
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
            token=token(),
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
