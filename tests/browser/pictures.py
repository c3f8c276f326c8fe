"""Renews docs/images from simulated traffic. Each picture says so."""

import random
import tempfile
from pathlib import Path

from prefixwatch.processors.queries.actions import resolve
from prefixwatch.serving.server import run_server
from prefixwatch.sources.storage import Storage
from tests.browser.chromium import chromium
from tests.support.server import feed
from tests.support.troubled_fleet import BUGS, HOUR, REJECTING, Fleet

IMAGES = Path(__file__).parents[2] / "docs" / "images"
LABEL = """() => document.querySelector(".top nav")
    .insertAdjacentHTML("afterend", "<span class='badge silent'>Simulated traffic</span>")"""

# Service, version, bug, conversations, hours since it began, and environment.
TROUBLES = [
    ("support-agent", "4.2.0", BUGS[0], 30, 14, "production"),
    ("claims-triage", "1.9.3", BUGS[3], 12, 22, "production"),
    ("docs-copilot", "0.8.1", BUGS[2], 6, 5, "staging"),
    ("fraud-reviewer", "7.0.4", BUGS[6], 25, 23, "production"),
    ("sales-agent", "3.3.0", BUGS[7], 15, 23, "production"),
]


def traffic():
    fleet, rng = Fleet(), random.Random(1)
    for service, version, bug, count, hours, environment in TROUBLES:
        for ago in (*(rng.uniform(0.2, hours) * HOUR for _ in range(count)), 600):
            fleet.converse(service, version, ago, bug, rng.randint(1, 3), environment=environment)
    rejecting = {"thinking": REJECTING}
    for _ in range(24):
        fleet.converse("checkout", "5.0.0", rng.uniform(8, 23) * HOUR)
        fleet.converse("checkout", "5.1.0", rng.uniform(2, 8) * HOUR, BUGS[1], 3, rejecting)
        fleet.converse("checkout", "5.1.1", rng.uniform(0.1, 2) * HOUR)
    return fleet


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        run_server(Storage(Path(folder))) as server,
        chromium() as browser,
    ):
        feed(server.pipeline, traffic().exchanges)
        latest = "SELECT problem, incident FROM failures WHERE service = {name:String} LIMIT 1"
        [(problem, incident)] = server.database.tuples(latest, name="checkout")
        [(recurring, _)] = server.database.tuples(latest, name="claims-triage")
        resolve(server.database, recurring, "1.9.3")
        feed(server.pipeline, Fleet().converse("claims-triage", "1.9.3", 0, BUGS[3]))
        page = browser.new_page()
        for name, path, height in (
            ("problems", "/?since=24h", 790),
            ("problem", f"/problems/{problem}?since=24h", 1125),
            ("incident", f"/incidents/{incident}", 692),
        ):
            page.set_viewport_size({"width": 1280, "height": height})
            page.goto(server.url + path)
            page.evaluate(LABEL)
            page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
