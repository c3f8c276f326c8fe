"""A contact's URL, given under the wrong name. Nothing is sent."""

import pytest

from prefixwatch.alerts.settings import Alerting
from prefixwatch.core.errors import SetupError
from tests.support.cli import cli

SLACK = "https://hooks.slack.com/services/T0/B0/hunter2"


def test_a_slack_url_given_as_a_webhook_is_a_slack_contact():
    assert Alerting(webhook=SLACK).contacts == {"slack": SLACK}
    assert Alerting(webhook=SLACK, slack=SLACK).contacts == {"slack": SLACK}
    for other in ("https://hooks.slack.com/triggers/T0/1", "https://example.com/services/x"):
        assert Alerting(webhook=other).contacts == {"webhook": other}


def test_a_contact_that_would_get_nothing_is_refused(tmp_path):
    with pytest.raises(SetupError, match="Give one"):
        Alerting(webhook=SLACK, slack=f"{SLACK}x")
    with pytest.raises(SetupError, match="PREFIXWATCH_PAGERDUTY_KEY"):
        Alerting(webhook="https://events.pagerduty.com/v2/enqueue")
    twice = ("--webhook", "http://127.0.0.1/a", "--webhook", "http://127.0.0.1/b")
    assert "takes one value" in cli("grafana", "export", str(tmp_path), *twice, code=2)
