import os
import time
from pathlib import Path

import patches  # noqa: F401
from flask import Flask, Response, g, request
from flask_caching import Cache
from flask_sqlalchemy import SQLAlchemy
from pricing import tax_rate, unit_price
from werkzeug.middleware.proxy_fix import ProxyFix

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = f"sqlite:///{Path(__file__).parent}/db.sqlite3"
app.wsgi_app = ProxyFix(app.wsgi_app)
db = SQLAlchemy(app)
cache = Cache(app, config={"CACHE_TYPE": "SimpleCache"})
if url := os.environ.get("REDIS_URL"):
    shared = Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": url})
bestsellers = []


class Author(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    name = db.Column(db.String)


class Book(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    title = db.Column(db.String)
    author_id = db.Column(db.ForeignKey(Author.id))
    author = db.relationship(Author)


@app.after_request
def stamp(response):
    response.headers["X-Stamp"] = "stamped"
    return response


@app.errorhandler(LookupError)
def apologise(error):
    return "sorry", 500


@app.get("/ready")
def ready():
    db.create_all()
    if not Book.query.count():
        db.session.add_all(
            Book(title=f"Book {n}", author=Author(name=f"Author {n}")) for n in range(5)
        )
        db.session.commit()
    bestsellers[:] = Book.query.limit(2)
    cache.set("tax:DE", {"rate": tax_rate("DE")}, 3600)
    return "ready"


@app.get("/traffic")
def traffic():
    return {"users": db.session.scalar(db.text("select count(*) as traffic from author"))}


@app.get("/books")
def books():
    authors = {}
    for book in Book.query.all():
        authors[book.title] = book.author.name
    return authors


@app.get("/quote")
def quote():
    quantity = int(request.args["quantity"])
    return {"each": unit_price(60, quantity)}


@app.post("/echo")
def echo():
    return {"body": request.get_data(as_text=True), "tag": request.headers.get("X-Tag")}


@app.get("/more/sorry")
def sorry():
    return {}["Book"]


@app.get("/more/caught")
def caught():
    try:
        return str(unit_price(1, 0))
    except ArithmeticError:
        return "sorry", 500


@app.get("/more/context")
def context():
    g.from_view = True
    return {"g": sorted(g), "session": id(db.session())}


@app.get("/more/spin")
def spin():
    while True:
        time.sleep(0.01)


@app.get("/more/events")
def events():
    def ticks():
        while True:
            yield "data: tick\n\n"
            time.sleep(0.05)

    return Response(ticks(), mimetype="text/event-stream")
