"""`prefixwatch run`. The hosts' own suite runs servers and workers under it."""

import sys

from tests.support.calling import run_script

RUN = [sys.executable, "-c", "from prefixwatch.cli import main; main()", "run"]


def test_a_program_and_its_children_are_watched_beside_a_vendor(
    span_catcher, monkeypatch, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text("THEIRS = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("PREFIXWATCH_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{span_catcher.url}/vendor")
    program = """
        import sitecustomize, subprocess, sys
        assert sitecustomize.THEIRS
        subprocess.run([sys.executable, "-c", "from tests.support.calling import call; call()"])
        sys.exit(7)
    """
    assert not run_script(program, *RUN, "--endpoint", span_catcher.url, "--add-beta", "--", code=7)
    (exchange,) = span_catcher.exchanges()
    assert exchange.betas
    assert span_catcher.posts[0][0] == "/v1/traces"

    assert "add --endpoint" in run_script("", *RUN)


def test_what_cannot_work_is_refused_by_name(span_catcher, monkeypatch):
    assert "Cannot run no-such-program" in run_script("", *RUN, "no-such-program", code=2)
    monkeypatch.setenv("PREFIXWATCH_TOKEN", "sésame")
    assert "PREFIXWATCH_TOKEN may have only" in run_script("", *RUN, code=2)
