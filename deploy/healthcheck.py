"""The image's health check: asks /healthz wherever process PID was told to listen."""

import argparse
import os
import sys
from http.client import HTTPConnection  # urllib would go through any HTTP_PROXY
from pathlib import Path

from prefixwatch.core.server.listen import Address

parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--listen", default=os.environ["PREFIXWATCH_LISTEN"])
arguments = Path(f"/proc/{sys.argv[1]}/cmdline").read_text().split("\0")
address = Address.parse(parser.parse_known_args(arguments)[0].listen)

connection = HTTPConnection(*address.from_here(), timeout=4)
connection.request("GET", "/healthz")
response = connection.getresponse()
print(response.read().decode())
sys.exit(response.status != 200)
