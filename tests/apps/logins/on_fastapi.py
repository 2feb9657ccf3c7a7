from urllib.parse import parse_qs

import orders
from fastapi import FastAPI, HTTPException, Request, Response

app = FastAPI()


@app.get("/ready")
def log_in(response: Response):
    response.set_cookie("user", "ada")


@app.post("/order")
async def order(request: Request):
    (quantity,) = parse_qs((await request.body()).decode())["quantity"]
    return {"user": request.cookies["user"], "each": orders.each(60, int(quantity))}


@app.get("/refund")
def refund(request: Request):
    if not orders.may_refund(request.cookies.get("user")):
        raise HTTPException(403)


@app.get("/rates/{port}")
def rates(port: int):
    return orders.ask_bank(port)
