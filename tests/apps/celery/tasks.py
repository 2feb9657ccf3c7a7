import os

from celery import Celery

state = {"hits": 0}
app = Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])


@app.task
def count():
    state["hits"] += 1
    return state["hits"]
