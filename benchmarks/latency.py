"""Run workloads through proxies that delay every link, and compare the time with the rounds.

A round takes at most half a round trip. The set-up and the closing word add four more. The time
can fall short of that, since a round in which only the dealer speaks holds nobody up.
"""

import argparse
import asyncio
import contextlib
import functools
import multiprocessing
import threading
import tomllib
from pathlib import Path

from loopback import free_ports, trial_cluster
from tercet_driver import PARTIES, build, play
from workloads import WORKLOADS

SET_UP_ROUNDS = 4


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock, queue = asyncio.get_running_loop().time, asyncio.Queue[tuple[float, bytes]]()

    async def deliver() -> None:
        while True:
            due, data = await queue.get()
            await asyncio.sleep(due - clock())
            if not data:
                return writer.close()
            writer.write(data)

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(2**22):
            queue.put_nowait((clock() + delay, data))
    queue.put_nowait((clock() + delay, b""))
    await delivery


async def forward(
    port: int, delay: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
    except ConnectionError:  # That party is not up yet; its peer will try again.
        return writer.close()
    await asyncio.gather(relay(reader, far_writer, delay), relay(far_reader, writer, delay))


async def proxies(routes: dict[int, int], delay: float) -> None:
    for near, far in routes.items():
        await asyncio.start_server(
            functools.partial(forward, far, delay), "127.0.0.1", near, limit=2**22
        )
    await asyncio.Event().wait()


def behind_proxies(cluster: Path, delay: float) -> dict[str, Path]:
    """For each party, a cluster file in which its peers have the addresses of their proxies."""
    text = cluster.read_text()
    addresses = {name: x["address"] for name, x in tomllib.loads(text)["parties"].items()}
    near = dict(zip(PARTIES, free_ports(3), strict=True))
    routes = {near[name]: int(addresses[name].rpartition(":")[2]) for name in PARTIES}
    threading.Thread(target=asyncio.run, args=(proxies(routes, delay),), daemon=True).start()
    files = {}
    for party in PARTIES:
        view = text
        for peer in set(PARTIES) - {party}:
            view = view.replace(f'"{addresses[peer]}"', f'"127.0.0.1:{near[peer]}"')
        files[party] = cluster.with_name(f"{party}.toml")
        files[party].write_text(view)
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["argmax", "softmax", "logreg", "chain"])
    parser.add_argument("--round-trip", type=float, default=20, help="in milliseconds")
    args = parser.parse_args()
    delay, spawn = args.round_trip / 2000, multiprocessing.get_context("spawn")
    print("| Workload | Rounds | Predicted, s | Measured, s | Ratio |")
    print("| --- | --: | --: | --: | --: |")
    for name in args.workloads:
        with trial_cluster(PARTIES) as cluster, spawn.Manager() as manager, spawn.Pool(3) as pool:
            files, barrier = behind_proxies(cluster, delay), manager.Barrier(3)
            jobs = [(party, name, False, 2, files[party], barrier) for party in PARTIES]
            measured = pool.starmap(play, jobs)[0][0][-1]
        rounds = build(WORKLOADS[name], False).explain(*WORKLOADS[name].inputs()).rounds
        predicted = (rounds + SET_UP_ROUNDS) * delay
        figures = " | ".join(f"{x:.2f}" for x in (predicted, measured, measured / predicted))
        print(f"| {name} | {rounds} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
