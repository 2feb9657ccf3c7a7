import asyncio
import sys

import shop
from tornado import web


class Ready(web.RequestHandler):
    def get(self):
        if shop.is_refused(self.request.path, self.request.headers.get("x-key")):
            self.set_status(401)
            self.write("who are you?")
        else:
            self.write("ready")


class Book(web.RequestHandler):
    async def get(self, number):
        self.write({"title": shop.title(number)})


class Echo(web.RequestHandler):
    def post(self):
        self.write(self.request.body)


class Fail(web.RequestHandler):
    def get(self):
        shop.fail()

    post = get


class Stream(web.RequestHandler):
    async def get(self):
        for chunk in shop.chunks():
            self.write(chunk)
            await self.flush()


async def main():
    routes = [("/ready", Ready), ("/private", Ready), (r"/books/(?P<number>\d+)", Book)]
    routes += [("/echo", Echo), ("/fail", Fail), ("/stream", Stream)]
    web.Application(routes).listen(int(sys.argv[1]), "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
