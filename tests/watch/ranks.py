"""Ranks that hang, or only seem to. The argument names the function to run. Tests find lines by their comments."""

import ctypes
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time

RANK = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
ODD = int(os.environ.get("ODD_RANK", "1")) == RANK
FOREVER = 600
# A healthy step lasts well over twice the watch's limit.
END = time.monotonic() + float(os.environ.get("HEALTHY_SECONDS", "8"))
LIBC = ctypes.CDLL(None)


def ready():
    open(f"ready{RANK}", "w").close()


def all_reduce(seconds=FOREVER):
    time.sleep(seconds)


def load_batch():
    time.sleep(FOREVER)  # loads


def device():
    return ctypes.CDLL(os.environ["SLOW_DEVICE"])


def sleep():
    ready()
    load_batch() if ODD else all_reduce()


def deadlock():
    first, second = threading.Lock(), threading.Lock()

    def prefetch():
        with second:
            first.acquire()  # prefetches

    if not ODD:
        all_reduce()
    with first:
        threading.Thread(target=prefetch, name="prefetch", daemon=True).start()
        while not second.locked():
            time.sleep(0.01)
        second.acquire()  # deadlocks


def stopped():
    ready()
    if ODD:
        os.kill(os.getpid(), signal.SIGSTOP)  # stops
    all_reduce()


def uninterruptible():
    """The parent of a vfork() sleeps uninterruptibly until its child has opened the pipe, which nobody writes to."""
    if not ODD:
        sleep()
    os.mkfifo("pipe")
    ready()
    os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)])  # spawns


def leaves():
    ready()
    if not ODD:
        all_reduce()


def worker():
    if not ODD:
        sleep()
    child = multiprocessing.get_context("fork").Process(target=sleep)
    child.start()
    child.join()  # joins


def hidden():
    """Nobody without CAP_SYS_PTRACE may trace a process that is not dumpable."""
    LIBC.prctl(4, 0, 0, 0, 0)
    sleep()


def ends_politely():
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    sleep()


def busy_collective():
    def barrier(lock):
        LIBC.pthread_spin_lock(lock)

    if ODD:
        load_batch()
    lock = ctypes.byref(ctypes.c_int())
    LIBC.pthread_spin_init(lock, 0)
    barrier(lock)
    barrier(lock)


def busy_device():
    def log():
        while True:
            os.write(1, b"alive\n")
            time.sleep(0.5)

    if ODD:
        load_batch()
    threading.Thread(target=log, daemon=True).start()
    device().cudaStreamSynchronize(FOREVER * 1000)


def mpi():
    library = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    library.MPI_Init(None, None)
    if ODD:
        load_batch()
    library.MPI_Barrier(ctypes.byref(ctypes.c_int.in_dll(library, "ompi_mpi_comm_world")))


def nccl():
    """Answers one query as NCCL's RAS service does, on this node's own loopback."""

    def serve():
        connection, _ = listener.accept()
        with connection, connection.makefile("rw") as stream:
            assert stream.readline().startswith("TIMEOUT ") and stream.readline() == "VERBOSE STATUS\n"
            stream.write("OK\nJob summary\n===========\n\nErrors\n======\n\nWarnings\n========\n\n")
            stream.write("#0-0 (0123456789abcdef) MISMATCH\n  Rank 1 has launched up to operation 6\n")

    if RANK == 0:
        listener = socket.create_server(("127.0.0.1", int(os.environ["NCCL_RAS_ADDR"].split(":")[1])))
        threading.Thread(target=serve, daemon=True).start()
    sleep()


def one_line():
    while time.monotonic() < END:
        sum(range(5_000_000))


def one_long_call():
    """It has a library in which a rank can wait, but spends all its time in one call of another."""
    device()
    lock = ctypes.byref(ctypes.c_int())
    LIBC.pthread_spin_init(lock, 0)
    LIBC.pthread_spin_lock(lock)
    threading.Timer(END - time.monotonic(), LIBC.pthread_spin_unlock, [lock]).start()
    LIBC.pthread_spin_lock(lock)


def many_waits():
    synchronize = device().cudaStreamSynchronize
    for _step in range(int((END - time.monotonic()) * 2)):
        synchronize(500)


def tokenizes():
    one_line() if ODD else all_reduce(END - time.monotonic())


def tokenizes_in_child():
    if ODD and os.fork() == 0:
        one_line()
        os._exit(0)
    all_reduce(END - time.monotonic())


def saves():
    with open(f"checkpoint{RANK}", "wb", buffering=0) as file:
        while time.monotonic() < END:
            if ODD:
                file.write(b"x")
            all_reduce(0.5)


def saves_in_background():
    thread = threading.Thread(target=saves)
    thread.start()
    thread.join()


def until_told():
    ready()
    while not os.path.exists("go"):
        if ODD:
            print(flush=True)
        time.sleep(0.2)


globals()[sys.argv[1]]()
