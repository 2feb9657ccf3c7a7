import flask
import shop

app = flask.Flask(__name__)


@app.get("/ready")
@app.get("/private")
def ready():
    return flask.request.script_root or "ready"


@app.get("/books/<int:number>")
def book(number):
    return {"title": shop.title(number)}


@app.post("/echo")
def echo():
    return flask.request.get_data()


@app.post("/upload")
def upload():
    file = flask.request.files["cover"]
    return [file.filename, file.mimetype, file.read().decode(), flask.request.form["title"]]


@app.route("/fail", methods=["GET", "POST"])
def fail():
    return shop.fail()


@app.get("/stream")
def stream():
    return flask.Response(shop.chunks())


@app.get("/file")
def file():
    return flask.send_file(shop.__file__)


class Guard:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __call__(self, environ, start_response):
        if shop.is_refused(environ["PATH_INFO"], environ.get("HTTP_X_KEY")):
            start_response("401 Unauthorized", [("Content-Type", "text/plain")])
            return [b"who are you?"]
        return self.wrapped(environ, start_response)


application = Guard(app)
