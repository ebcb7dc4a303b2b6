import asyncio
import time

import poold


@poold.handler
def plain(args):
    job = poold.current_job()
    print("printed", end="")
    job.progress(0.5, "half")
    return [args, job.id, job.attempt]


@poold.handler("later")
async def some_name(args):
    await asyncio.sleep(args)
    return poold.current_job().id


@poold.handler
def until_cancelled(_args):
    poold.current_job().progress(0)
    while not poold.current_job().cancelled:
        time.sleep(0.002)


@poold.handler
def repeat(count):
    return "x" * count


@poold.handler
def fail(args):
    if args == "result":
        return {1, 2}
    raise (poold.PermanentError if args == "permanent" else KeyError)("no luck \udcff")


poold.serve()
