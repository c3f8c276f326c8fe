"""Every PREFIXWATCH_ variable, with what it means. `prefixwatch settings` prints this table.

Most are also options, whose help comes from here. Secrets have no option, because other users of a
machine can read its command lines.
"""

import os

PREFIX = "PREFIXWATCH_"

SETTINGS = {
    # The application
    "ENDPOINT": "Where spans go. By default, OpenTelemetry's endpoint or http://127.0.0.1:4318.",
    "TOKEN": "The secret that applications hold. It sends spans, and nothing else.",
    "KEY": "The key of the fingerprints. By default, it comes from the token or the API key.",
    "ADD_BETA": "Have the API report the thinking that it drops. Foundry cannot.",
    "RECOVER": "Retry a binding 400 once, without stale thinking.",
    "RECOVER_UNTIL": "Recover, but only before this date (UTC).",
    "CAPTURE": "Also append each call, with its full text, to this file, for `audit`.",
    "KEEP_TEXT": "The folder in which the hook keeps the text of each edit, for `explain`.",
    "WAIT": "Whether each call waits for its span. By default, only where the host may freeze.",
    "APP_PACKAGES": "Installed packages that count as the application in call sites.",
    "TRACE_EDITS": "Whether tests trace allocations to find the line of an edit. By default, yes.",
    # The proxy
    "UPSTREAM": "Where the proxy forwards to, such as https://api.anthropic.com.",
    "BEHIND_GATEWAY": "The proxy's client is a gateway, such as LiteLLM.",
    "REQUIRE_TOKEN": "Ask the proxy's clients for the token on loopback too.",
    # The server
    "LISTEN": "The address to listen on. Anything but loopback needs PREFIXWATCH_TOKEN.",
    "ADMIN_TOKEN": "The secret that reads and changes: the page, the API and /metrics.",
    "SERVER": "A running `serve` or `process`. By default, PREFIXWATCH_ENDPOINT or this machine's.",
    "DATA": "The folder of the embedded database. By default, it is in your user data folder.",
    "CLICKHOUSE": "A ClickHouse server: https://USER:PASSWORD@HOST:PORT.",
    "DATABASE": "The database in ClickHouse. By default, prefixwatch.",
    "RETENTION_DAYS": "Days to keep data after it arrives. It is remembered, and starts at 65.",
    "PRICES": "A TOML file of your own prices, discounts and names of deployments.",
    "MODELS": "A TOML file of facts about models, which adds to the built-in ones.",
    # Alerts
    "WEBHOOK": "Post every incident here, as Grafana would.",
    "SLACK": "A Slack incoming webhook to tell of problems.",
    "PAGERDUTY_KEY": "The routing key of a PagerDuty Events API v2 integration.",
    "PAGERDUTY_URL": "PagerDuty's Events API, if not the US one. See PREFIXWATCH_PAGERDUTY_KEY.",
    "PUBLIC_URL": "Where people reach `serve`, for links in alerts.",
    "WASTE_PER_HOUR": "Warn when one service's cache misses cost more than this in an hour.",
    # Kafka
    "KAFKA": "Kafka's brokers.",
    "KAFKA_TOPIC": "The topic that carries spans.",
    "KAFKA_GROUP": "The consumer group that reads it.",
    "KAFKA_DEAD_LETTER_TOPIC": "For unreadable records. By default, the topic + -dead-letters.",
    "KAFKA_USER": "The SASL user. Its password is PREFIXWATCH_KAFKA_PASSWORD.",
    "KAFKA_PASSWORD": "The SASL user's password.",
    "KAFKA_MECHANISM": "The SASL mechanism.",
    "KAFKA_OAUTH_URL": "The token endpoint, for OAUTHBEARER.",
    "KAFKA_OAUTH_SCOPE": "The scope to ask the token endpoint for.",
    "KAFKA_OAUTH_EXTENSIONS": "SASL extensions, such as logicalCluster=ID.",
    "KAFKA_TOKEN_FILE": "An OAuth token that something else renews.",
    "KAFKA_TLS": "Whether to use TLS. By default, yes with a login, a CA or a certificate.",
    "KAFKA_CA": "Trust these PEM certificates, not the system's.",
    "KAFKA_CERT": "A client certificate, for mutual TLS.",
    "KAFKA_KEY": "The certificate's key, unless the certificate's file has it.",
    "KAFKA_SETTINGS": "Client settings, such as request.timeout.ms=30000.",
    # Grafana
    "GRAFANA_URL": "Grafana's address. Its token is PREFIXWATCH_GRAFANA_TOKEN.",
    "GRAFANA_TOKEN": "The token of a Grafana service account.",
    "CONTACT_POINT": "Notify a Grafana contact point of your own.",
    "DATASOURCE_UID": "The uid of Grafana's ClickHouse datasource.",
    "DATASOURCE_URL": "How Grafana reaches ClickHouse: http(s)://USER@HOST:PORT.",
    "DATASOURCE_PASSWORD": "The password with which Grafana reaches ClickHouse.",
    # preflight
    "SECOND_API_KEY": "A key of another organization, for one more check of `preflight`.",
}


def read(name: str) -> str | None:
    """A setting's value, without the line end that a secret's file gives it. None if unset."""
    if name not in SETTINGS:
        raise KeyError(f"{PREFIX}{name} is not in core/settings.py")
    return os.environ.get(PREFIX + name, "").strip() or None


def switch(name: str) -> bool | None:
    """None if it is not set. It takes the words that the commands' own flags take."""
    word = read(name)
    return word.lower() in ("1", "on", "t", "true", "y", "yes") if word else None
