"""Runs the demo's agents against the simulator once a minute, sending to PREFIXWATCH_ENDPOINT."""

import time

from prefixwatch.demo.agents import DEPLOYS, run_deploy
from prefixwatch.simulator import Simulator

while True:
    with Simulator().serve() as api_url:
        for deploy in DEPLOYS:
            print(f"Simulated: {deploy.service} {deploy.version} {deploy.story}", flush=True)
            run_deploy(deploy, api_url)
    time.sleep(60)
