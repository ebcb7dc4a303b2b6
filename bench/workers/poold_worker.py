import poold


@poold.handler
def warm(args: object) -> object:
    return args


@poold.handler
async def warm_async(args: object) -> object:
    return args


poold.serve()
