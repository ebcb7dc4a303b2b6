"""A warm worker written straight to the protocol, which does as each job's args say, however wrong."""

import json
import os
import signal
import sys
import time


def send(**message):
    os.write(4, json.dumps(message).encode() + b"\n")


print("a banner", flush=True)
send(ready=True, unknown="field")
for line in open(3, "rb"):
    job = json.loads(line)
    args = job.get("args") or {}
    if job.get("cancel"):
        if "--deaf" not in sys.argv:
            send(id=job["id"], result="stopped early")
        continue
    if job["handler"] == "verbatim":
        text = line[line.index(b'"args":') + 7 : -2]
        with open(4, "wb", closefd=False) as replies:
            replies.write(b'{"id":%d,"result":%s}\n' % (job["id"], text))
        continue
    if "print" in args:
        print(args["print"], end="", flush=True)
    if "raw" in args:
        os.write(4, args["raw"].replace("ID", str(job["id"])).encode())
    if "exit" in args:
        os._exit(args["exit"])
    if "spin" in args:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            pass
    if "gate" in args:
        os.system(f"export POOLD_JOB_ID={job['id']}; {args['gate']}")
    if "grow" in args:
        ballast = b"x" * args["grow"]
    time.sleep(args.get("sleep", 0))
    if "hold" in args or "raw" in args:
        continue
    if "error" in args:
        send(id=job["id"], error=args["error"], **args.get("more", {}))
    else:
        send(
            id=job["id"],
            result={"pid": os.getpid(), "uid": os.getuid(), "env": dict(os.environ), "attempt": job["attempt"]},
        )
