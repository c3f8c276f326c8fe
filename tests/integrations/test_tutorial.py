"""Follows docs/tutorial.md: its commands and its diff are run, and must print what it shows."""

import html
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tests.integrations.hosting import BUILD, QUIET
from tests.support.pages import ROOT, blocks_of, transcript
from tests.support.server import eventually, get

PAGE = ROOT / "docs/tutorial.md"
ADDRESS = r"127\.0\.0\.1:\d+"
# These only read, so they are asked again until the server has caught up.
READERS = ("prefixwatch problems", "prefixwatch explain")


class Terminal:
    """The reader's shell, with a free port in place of each one that the page names."""

    def __init__(self, folder, stack, **variables):
        self.folder, self.stack = folder, stack
        self.variables = QUIET | variables | {"HOME": str(folder)}
        self.exports, self.addresses = [], {}

    def local(self, text):
        return re.sub(ADDRESS, lambda address: self.addresses[address[0]], text)

    def start(self, command):
        """The frameworks' environment has no `server` extra, so servers run in the tests' own."""
        [address] = re.findall(ADDRESS, command)
        log = self.folder / f"{len(self.addresses)}.log"
        command = "exec " + command.replace(address, "127.0.0.1:0")
        output = self.stack.enter_context(log.open("w"))
        process = self.stack.enter_context(self._spawn(command, Path(sys.prefix), output))
        self.stack.callback(process.terminate)

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(rf"http://({ADDRESS})\D", log.read_text())

        self.addresses[address] = eventually(announced, 120)[1]

    def run(self, command):
        with self._spawn(self.local(command), BUILD / "frameworks", subprocess.PIPE) as process:
            printed = process.communicate()[0]
        assert process.returncode == 0, printed
        return printed

    def _spawn(self, command, environment, output):
        return subprocess.Popen(
            ["sh", "-c", "\n".join([*self.exports, command])],
            env=self.variables | {"PATH": f"{environment / 'bin'}:{os.environ['PATH']}"},
            cwd=self.folder,
            text=True,
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def enter(self, command, shown):
        if command.endswith(" &"):
            return self.start(command.removesuffix(" &"))
        if command.startswith("export "):
            return self.exports.append(self.local(command))
        deadline = time.monotonic() + (60 if command.startswith(READERS) else 0)
        while not agrees(shown, printed := self.run(command)):
            assert time.monotonic() < deadline, f"$ {command}\n{printed}\nThe page has:\n{shown}"
        return None


def agrees(shown, printed):
    """A line of `...` stands for any lines. Times and the widths of columns may differ."""

    def lines(text):
        text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", text)
        return [" ".join(line.split()) + "\n" for line in text.strip().splitlines()]

    pattern = "".join("(?:.*\n)+" if x == "...\n" else re.escape(x) for x in lines(shown))
    return bool(re.fullmatch(pattern, "".join(lines(printed))))


def side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line.startswith(sign))


def test_the_tutorial_prints_what_it_shows(tmp_path, webhook):
    folder = shutil.copytree(PAGE.with_suffix(""), tmp_path / "tutorial")
    agent = folder / "agent.py"
    with ExitStack() as stack:
        terminal = Terminal(folder, stack, PREFIXWATCH_WEBHOOK=webhook.url)
        for block in blocks_of(PAGE):
            if block.language == "console":
                for command, shown in transcript(block.text):
                    terminal.enter(command, shown)
            elif block.language == "python":
                assert block.text in agent.read_text()
            elif block.language == "diff":
                check_the_page_and_the_alert(terminal, webhook, side(block.text, "+"))
                assert side(block.text, "-") in agent.read_text()
                agent.write_text(
                    agent.read_text().replace(side(block.text, "-"), side(block.text, "+"))
                )
        assert "resolved" in terminal.run("prefixwatch problems")


def check_the_page_and_the_alert(terminal, webhook, fixed_code):
    [link] = re.findall(r"<(http://.*)>", PAGE.read_text())
    screen = html.unescape(get(terminal.local(link)).data.decode())
    assert "ContextEditingMiddleware" in screen
    assert "Conversations stuck on 400s" in screen
    [arguments] = re.findall(r"ChatAnthropic\(\.\.\., (.*?)\)</code>", screen)
    assert arguments in " ".join(fixed_code.split())
    eventually(lambda: "tool_results_rewritten" in str(webhook.alerts), 60)


def test_the_tutorial_installs_the_versions_that_are_tested():
    pins = re.findall(r"[\w-]+==\S+", PAGE.read_text())
    assert pins
    assert set(pins) <= set(Path(__file__).with_name("suite.mk").read_text().split())


def test_other_output_is_noticed():
    assert agrees("a  2027-01-02 15:51\n...\nd", "a 2030-05-06 07:08\nb\nc\nd\n")
    assert not agrees("a\n...\nd", "a\nb\nd\ne\n")
    assert not agrees("0 of 20", "20 of 20\n")
