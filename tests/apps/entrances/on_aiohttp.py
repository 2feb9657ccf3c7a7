import sys

import shop
from aiohttp import web

routes = web.RouteTableDef()


@web.middleware
async def guarded(request, handler):
    if shop.is_refused(request.path, request.headers.get("x-key")):
        return web.Response(text="who are you?", status=401)
    return await handler(request)


@routes.get("/ready")
@routes.get("/private")
async def ready(request):
    return web.Response(text="ready")


@routes.get("/books/{number}")
async def book(request):
    return web.json_response({"title": shop.title(request.match_info["number"])})


@routes.post("/echo")
async def echo(request):
    return web.Response(body=await request.content.read())


@routes.route("*", "/fail")
async def fail(request):
    return shop.fail()


@routes.get("/stream")
async def stream(request):
    response = web.StreamResponse()
    await response.prepare(request)
    for chunk in shop.chunks():
        await response.write(chunk)
    return response


@routes.get("/file")
async def file(request):
    return web.FileResponse(shop.__file__)


application = web.Application(middlewares=[guarded])
application.add_routes(routes)
web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]))
