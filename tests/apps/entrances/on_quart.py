import quart
import shop
from guarding import guard

app = quart.Quart(__name__)
app.asgi_app = guard(app.asgi_app)


@app.get("/ready")
@app.get("/private")
async def ready():
    return "ready"


@app.get("/books/<int:number>")
async def book(number):
    return {"title": shop.title(number)}


@app.post("/echo")
async def echo():
    return await quart.request.get_data()


@app.route("/fail", methods=["GET", "POST"])
async def fail():
    return shop.fail()
