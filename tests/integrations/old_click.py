"""A plugin for `make test-oldest`. Before 8.2, click's runner mixes stderr into stdout."""

from functools import partialmethod

from click.testing import CliRunner

CliRunner.__init__ = partialmethod(CliRunner.__init__, mix_stderr=False)
