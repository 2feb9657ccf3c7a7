import sys

from aiohttp import web

state = {"hits": 0}


async def count(request):
    state["hits"] += 1
    return web.Response(text=str(state["hits"]))


async def ready(request):
    return web.Response(text="ready")


def main():
    application = web.Application()
    application.add_routes([web.get("/", count), web.get("/ready", ready)])
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]))


main()
