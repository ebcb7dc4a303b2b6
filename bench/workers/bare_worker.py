"""The least that a Python process can do with a job: the limit for a warm worker."""

import json
import os
import sys

for line in sys.stdin.buffer:
    job = json.loads(line)
    os.write(1, json.dumps({"id": job["id"], "result": job["args"]}).encode() + b"\n")
