from pathlib import Path

from flask import Flask
from flask_sqlalchemy import SQLAlchemy

state = {"hits": 0}
db = SQLAlchemy()


class Note(db.Model):
    id = db.Column(db.Integer, primary_key=True)


def create_app():
    made = Flask(__name__)
    made.config["SQLALCHEMY_DATABASE_URI"] = f"sqlite:///{Path(__file__).parents[1]}/db.sqlite3"
    made.config["MADE_BY"] = "the factory"
    db.init_app(made)

    @made.get("/ready")
    def ready():
        db.create_all()
        return "ready"

    @made.get("/")
    def count():
        state["hits"] += 1
        return str(state["hits"])

    return made
