from pathlib import Path

import pytest

from benchmarks.pipeline.traffic import Traffic
from prefixwatch.sources.storage import Storage
from tests.durability.serving import health, requests_of, serving
from tests.support.incidents import edited_system
from tests.support.server import eventually, get, post
from tests.support.spans import otlp


def flip_a_bit(data, table, file, share=0.5):
    with Storage(data).open() as database:
        database.command(f"OPTIMIZE TABLE {table} FINAL")
        [(folder,)] = database.tuples(
            f"SELECT path FROM system.parts WHERE table = '{table}' AND active"
        )
    path = Path(folder, file)
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ("exchanges", "data.bin"),
        ("links", "data.bin"),
        ("usage", "primary.cidx"),
        ("rates", "data.bin"),
    ],
)
def test_a_flipped_bit_stops_nothing(tmp_path, simulator, table, file):
    data, traffic = tmp_path / "data", Traffic(1, live=100, broken=0, together=True)
    stored = traffic.batch(2000)
    with serving(tmp_path, data) as (_, url):
        assert post(url, stored).status == 200
    flip_a_bit(data, table, file)

    with serving(tmp_path, data) as (_, url):
        if table == "exchanges":
            # A backup reads every row, and must break off so as not to pass for a whole one.
            with pytest.raises(Exception, match=r"(?i)connection|protocol"):
                get(f"{url}/api/backup")
        # These make the analysis and the sums read the damaged rows.
        assert post(url, traffic.batch(100)).status == 200
        assert post(url, stored).status == 200
        assert post(url, otlp(edited_system(simulator))).status == 200
        eventually(lambda: get(f"{url}/api/mismatches").json().get("mismatches"), 60)
        eventually(lambda: health(url).get("damaged_parts") == 1, 60)
        eventually(lambda: requests_of(url) == 2103 and health(url)["status"] == "ok")
        [trouble] = eventually(
            lambda: [
                t for t in get(f"{url}/api/status").json()["troubles"] if "Damaged" in t["what"]
            ]
        )
    assert f"{data}/clickhouse/store" in trouble["fix"]
    assert "set aside" in (tmp_path / "serve.log").read_text()
