"""The settings of Kafka's client that a user may pass.

Those that are left out decide whether a span can be lost, such as `acks`, or have an option.
"""

from collections.abc import Iterable

from prefixwatch.core.errors import SetupError

NUMBERS = (
    "bootstrap_timeout_ms",
    "connections_max_idle_ms",
    "delivery_timeout_ms",
    "fetch_max_wait_ms",
    "fetch_min_bytes",
    "heartbeat_interval_ms",
    "linger_ms",
    "max_block_ms",
    "max_in_flight_requests_per_connection",
    "max_poll_interval_ms",
    "max_request_size",
    "metadata_max_age_ms",
    "reconnect_backoff_max_ms",
    "reconnect_backoff_ms",
    "request_timeout_ms",
    "retry_backoff_ms",
    "session_timeout_ms",
)
TEXTS = ("client_id", "client_rack", "group_instance_id", "proxy_url")
CHOICES = {
    "client_dns_lookup": ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"),
    "compression_type": ("none", "gzip", "snappy", "lz4", "zstd"),
    "isolation_level": ("read_uncommitted", "read_committed"),
}


def parse_settings(texts: Iterable[str]) -> dict[str, int | str | None]:
    """From NAME=VALUE, spelt as for Java or Python. A value may be secret, so none is shown."""
    settings: dict[str, int | str | None] = {}
    for given, value in pairs(texts, "--kafka-setting").items():
        name = given.replace(".", "_")
        if name in NUMBERS:
            if not (value.isdecimal() and len(value) <= 10 and int(value) < 2**31):
                raise SetupError(f"The Kafka setting {given} takes a whole number below 2^31.")
            settings[name] = int(value)
        elif name in CHOICES:
            if value not in CHOICES[name]:
                raise SetupError(f"The Kafka setting {given} takes {' or '.join(CHOICES[name])}.")
            settings[name] = None if value == "none" else value
        elif name in TEXTS:
            settings[name] = value
        else:
            known = ", ".join(sorted((*NUMBERS, *TEXTS, *CHOICES))).replace("_", ".")
            raise SetupError(
                f"--kafka-setting cannot set {given!r}. TLS and logins have options of their own, "
                f"and the delivery guarantees are fixed. It can set {known}."
            )
    return settings


def pairs(texts: Iterable[str], option: str) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(name and value for name, _, value in parts):
        raise SetupError(f"{option} takes NAME=VALUE.")
    return {name: value for name, _, value in parts}
