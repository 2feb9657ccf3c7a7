import orders
from flask import Flask, abort, request, session

app = Flask(__name__)
app.secret_key = "for tests"


@app.get("/ready")
def log_in():
    session["user"] = "ada"
    return ""


@app.post("/order")
def order():
    return {"user": session["user"], "each": orders.each(60, int(request.form["quantity"]))}


@app.get("/refund")
def refund():
    if not orders.may_refund(session.get("user")):
        abort(403)
    return ""


@app.get("/rates/<int:port>")
def rates(port):
    return str(orders.ask_bank(port))


@app.get("/export")
def export():
    return (str(orders.each(60, quantity)) for quantity in (1, 0))
