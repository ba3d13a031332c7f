"""Processes that form a Gloo group on loopback, and run one function after another."""

import datetime
import multiprocessing
import os
import sys
import traceback

import torch
import torch.distributed as dist

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
PATIENCE_SECONDS = 180


def _serve(rank, size, store, connection):
    os.environ.update(LOOPBACK)
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=PATIENCE_SECONDS / 2)
    dist.init_process_group("gloo", store, timeout, size, rank)
    while True:
        function, args = connection.recv()
        torch.manual_seed(0)
        try:
            function(*args)
            connection.send(None)
        except BaseException:
            connection.send(traceback.format_exc())


class Ranks:
    def __init__(self, size, folder):
        # The server imports torch once for all ranks.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["fastsparse.distributed", "pytest", "torch._dynamo"])
        self.size, self._connections, self._processes = size, [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            args = rank, size, (folder / "store").as_uri(), theirs
            self._processes.append(context.Process(target=_serve, args=args, daemon=True))
            self._processes[-1].start()
            self._connections.append(ours)
            theirs.close()

    def outcomes(self, function, *args):
        """For each rank: None, its traceback, "died" or "hung"."""
        for connection in self._connections:
            connection.send((function, args))
        return [self._outcome(connection) for connection in self._connections]

    @staticmethod
    def _outcome(connection):
        try:
            return connection.recv() if connection.poll(PATIENCE_SECONDS) else "hung"
        except EOFError:
            return "died"

    def run(self, function, *args):
        failures = [
            f"rank {r}: {text}" for r, text in enumerate(self.outcomes(function, *args)) if text
        ]
        assert not failures, "\n".join(failures)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()
