import sanic
import shop

app = sanic.Sanic("shop")


@app.on_request
async def guarded(request):
    if shop.is_refused(request.path, request.headers.get("x-key")):
        return sanic.text("who are you?", 401)
    return None


@app.get("/ready")
@app.get("/private", name="private")
async def ready(request):
    return sanic.text("ready")


@app.get("/books/<number:int>")
async def book(request, number):
    return sanic.json({"title": shop.title(number)})


@app.post("/echo")
async def echo(request):
    return sanic.raw(request.body)


@app.route("/fail", methods=["GET", "POST"])
async def fail(request):
    return shop.fail()


@app.get("/stream")
async def stream(request):
    response = await request.respond()
    for chunk in shop.chunks():
        await response.send(chunk)
