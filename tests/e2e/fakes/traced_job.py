"""A warm worker whose jobs note each run in the file `trace`, and any run beside another of the same job."""

import fcntl
import os
import time

import poold


def note(*words):
    with open("trace", "a") as trace:
        trace.write(" ".join(map(str, words)) + "\n")


@poold.handler
def warm(args):
    with open(f"locks/{args['token']}", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("overlap", args["token"], 0)
        note("run", args["token"], os.getpid())
        time.sleep(args["seconds"])
    if args["fail"]:
        raise RuntimeError("as asked")
    return args["token"]


poold.serve()
