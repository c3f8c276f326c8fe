"""For Celery."""

import os

import agent
from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])
converse = app.task(agent.converse, name="converse")
