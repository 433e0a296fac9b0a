"""From 2 to 16 clients: the bytes of a job, and the server's processor time."""

import psutil

from benchmarks.federations import normal_federation, print_heading, print_row, summary_of
from colonnade.trial import Trial


def main() -> None:
    print_heading("Clients", "Socket MB", "MB a client", "Server CPU seconds", "CPU seconds a client")
    with Trial() as trial:
        for clients in (2, 4, 8, 16):
            config = normal_federation(rows=32_000, clients=clients, columns=16)
            summary_of(trial, config, {"splitnn.epochs": 1})  # so that imports are not counted
            server = psutil.Process(trial.pids["server"])
            before = sum(server.cpu_times()[:2])
            size = summary_of(trial, config, {"splitnn.epochs": 10})["wire"]["socket_bytes"] / 1e6
            seconds = sum(server.cpu_times()[:2]) - before
            print_row([clients, f"{size:.1f}", f"{size / clients:.2f}", f"{seconds:.2f}", f"{seconds / clients:.2f}"])


if __name__ == "__main__":
    main()
