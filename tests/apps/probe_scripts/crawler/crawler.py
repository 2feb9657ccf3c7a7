import asyncio


async def fetch(pages, number):
    while True:
        await pages.put({"url": f"/page/{number}"})


async def store(pages):
    while True:
        print((await pages.get())["title"])


async def main():
    pages = asyncio.Queue(5)
    tasks = [asyncio.create_task(store(pages), name=f"store-{n}") for n in range(2)]
    tasks += [asyncio.create_task(fetch(pages, n), name=f"fetch-{n}") for n in range(30)]
    await asyncio.sleep(0.01)
    print("ready")
    await asyncio.wait(tasks)


asyncio.run(main())
