"""Today's SQL views. Each is a file in views/ that holds one SELECT, as a Jinja template.

A view holds no data, so it needs no migration: all are replaced whenever any of them has changed.
A file named SOURCE_to_TARGET.sql is a materialized view, which writes to the table TARGET.
"""

import re
from functools import cache
from graphlib import TopologicalSorter

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec.structs import fields
from xxhash import xxh3_64_hexdigest

from prefixwatch.core import dimensions
from prefixwatch.core.exchange import RESOURCE_FIELDS, SPAN_FIELDS, Exchange

# The map in otlp_to_exchanges.sql that holds the attributes of each type. The rest are strings.
_MAPS: dict[object, str] = {
    bool: "bools",
    int: "ints",
    tuple[str, ...]: "string_lists",
    tuple[int, ...]: "int_lists",
}


@cache
def views() -> dict[str, str]:
    """The SELECT of each view, after those of the views that it reads."""
    templates = Environment(
        loader=PackageLoader(__package__, "views"), undefined=StrictUndefined, trim_blocks=True
    )
    found = {
        file.removesuffix(".sql"): templates.get_template(file).render(_variables()).strip()
        for file in templates.list_templates(["sql"])
    }
    reads = {
        name: sorted(found.keys() & set(re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", select)))
        for name, select in found.items()
    }
    return {name: found[name] for name in TopologicalSorter(reads).static_order()}


def view_statements() -> list[str]:
    """They bring every view up to date, and no insert meanwhile misses a materialized one."""
    statements = []
    for name, select in views().items():
        if target := name.partition("_to_")[2]:
            statements += [
                f"CREATE MATERIALIZED VIEW IF NOT EXISTS {name} TO {target} AS\n{select}",
                f"ALTER TABLE {name} MODIFY QUERY\n{select}",
            ]
        else:
            statements.append(f"CREATE OR REPLACE VIEW {name} AS\n{select}")
    return [*statements, f"INSERT INTO applied_views (digest) SELECT '{views_digest()}'"]


def views_digest() -> str:
    return xxh3_64_hexdigest(repr(views()).encode())


@cache
def _variables() -> dict[str, object]:
    return {
        "labels": dimensions.LABELS,
        "coarse_labels": dimensions.COARSE,
        "resource_fields": list(RESOURCE_FIELDS),
        "attributes": {
            field.name: f"{_MAPS.get(field.type, 'strings')}['{field.encode_name}']"
            for field in fields(Exchange)
            if field.name not in SPAN_FIELDS
        },
    }
