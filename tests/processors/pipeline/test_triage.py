"""Each clause of the triage's SQL decides one case here, and Python must decide it alike."""

import time

from prefixwatch.core.exchange import Exchange
from prefixwatch.processors.analysis.lookup.pool import MemoryPool
from prefixwatch.processors.analysis.routine import is_routine
from prefixwatch.processors.pipeline.triage import suspect_orphans, triage
from prefixwatch.processors.store.ingest import Inserter
from prefixwatch.processors.store.window import Window
from tests.support.spans import otlp

NOW, DAY = time.time_ns(), 86400 * 10**9
BOTH = {"model": "claude-opus-5-5", "organization": "a", "status": 200, "time_ns": NOW}
BEFORE = {
    "full_digest": 7,
    "cache_read_tokens": 60,
    "cache_write_5m_tokens": 30,
    "cache_write_1h_tokens": 10,
}
AFTER = {"prefix_digest": 7, "cache_read_tokens": 100}
MISS = {"cache_read_tokens": 99}

# Whether it is routine, how it differs from a plain next turn, and how each predecessor does.
CASES = {
    "it appends": (True, {}, [{}]),
    "it opens a conversation": (True, {"previous_link": 0, "prefix_digest": 0}, []),
    "its predecessor is old": (True, {}, [{"time_ns": NOW - DAY}]),
    "its old predecessor differs": (False, {}, [{"time_ns": NOW - DAY, "full_digest": 8}]),
    "its predecessor is unseen": (False, {}, []),
    "its predecessor is ambiguous": (False, {}, [{}, {}]),
    "its history differs": (False, {"prefix_digest": 8}, [{}]),
    "a thread holds its history": (True, {"prefix_digest": 8, "continues_thread": True}, [{}]),
    "its model differs": (False, {"model": "claude-sonnet-5"}, [{}]),
    "its organization differs": (False, {"organization": "b"}, [{}]),
    "it misses the cache": (False, MISS, [{}]),
    "it fails, so it reads no cache": (True, MISS | {"status": 529}, [{}]),
    "its stream breaks": (True, MISS | {"error_type": "overloaded_error"}, [{}]),
    "its first pass misses": (False, {"iterations": ("message,,1,1,99,0,0",)}, [{}]),
    "its first pass hits": (True, {"iterations": ("message,,1,1,100,0,0",)}, [{}]),
    "only its first pass hits": (False, MISS | {"iterations": ("message,,1,1,100,0,0",)}, [{}]),
    "the API changed its input": (False, {"transformations": 1}, [{}]),
    "the API refused it": (False, {"status": 400, "error_kind": "binding"}, [{}]),
    "the API refused an opening": (False, {"previous_link": 0, "error_kind": "binding"}, []),
    "it has another error": (True, {"status": 400, "error_kind": "other"}, [{}]),
}


def test_sql_and_python_agree_on_each_clause(database):
    earlier, fresh = [], []
    for link, (_, changes, predecessors) in enumerate(CASES.values(), 1):
        fresh.append(Exchange(key=link, **BOTH | AFTER | {"previous_link": link} | changes))
        for other in predecessors:
            key = 1000 + len(earlier)
            earlier.append(Exchange(key=key, reply_links=(link,), **BOTH | BEFORE | other))
    Inserter(database, 1).insert([otlp(earlier)])
    Inserter(database, 2).insert([otlp(fresh)])
    window, pool = Window(2, 0, database.now()), MemoryPool(earlier + fresh)
    _, suspects, orphans = triage(database, window)
    suspects |= suspect_orphans(database, window, orphans)

    expected = {name: routine for name, (routine, _, _) in CASES.items()}
    named = list(zip(CASES, fresh, strict=True))
    assert {name: is_routine(exchange, pool) for name, exchange in named} == expected
    assert {name: exchange.key not in suspects for name, exchange in named} == expected
