"""One of two ranks that send each other 1 GiB over TCP. Rank 1 then runs four busy processes on one CPU."""

import os
import socket
import subprocess
import threading
import time
from pathlib import Path

MEBIBYTE = 1 << 20
start, rank = time.monotonic(), int(os.environ["RANK"])

# A sampler reads the network's counters before it starts NVML.
callers = Path(os.environ["STAND_IN_NVML"], "callers")
while not callers.exists() or callers.read_text().count("\n") < 2:
    time.sleep(0.05)

address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if rank == 0:
    server = socket.create_server(address)
    Path("listening").touch()
    peer = server.accept()[0]
else:
    while not Path("listening").exists():
        time.sleep(0.05)
    peer = socket.create_connection(address)


def send():
    for _ in range(1024):
        peer.sendall(bytes(MEBIBYTE))


sender = threading.Thread(target=send)
sender.start()
left = 1024 * MEBIBYTE
while left:
    left -= len(peer.recv(MEBIBYTE))
sender.join()

if rank == 1:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(4)]
    # The loops take at least half of the step, and the step is long enough to get advice.
    elapsed = time.monotonic() - start
    time.sleep(max(elapsed, 11 - elapsed))
    for loop in loops:
        loop.kill()
