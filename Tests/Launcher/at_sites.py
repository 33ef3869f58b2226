"""at_sites.py LOCKSTEP WORKERS,WORKERS... PROGRAM...: runs a program over gRPC, at sites on loopback."""

import os
import re
import subprocess
import sys
import tempfile

lockstep, layout, *program = sys.argv[1:]
counts = [int(count) for count in layout.split(",")]
run = [lockstep, "run", "mode=real", "comm=grpc"]
os.environ["no_proxy"] = "127.0.0.1"
with tempfile.TemporaryDirectory() as folder:
    keys = ["listen=127.0.0.1:0", f"workers={sum(counts)}", f"sites={len(counts)}", f"invitations={folder}"]
    coordinator = subprocess.Popen([*run, *keys, "timeout=240"], stderr=subprocess.PIPE, text=True)
    first = coordinator.stderr.readline()
    address = (re.search(r"listening on (\S+)", first) or sys.exit(first))[1]
    sites = [
        subprocess.Popen([*run, f"join={address}", f"invite={folder}/site-{n}.invite", f"workers={k}", "--", *program])
        for n, k in enumerate(counts, start=1)
    ]
    print(coordinator.communicate()[1], file=sys.stderr)
    sys.exit(max(process.wait() for process in (coordinator, *sites)))
