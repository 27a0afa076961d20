"""Time a large memory store, and kill processes that add and forget in one at the same time."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random

import numpy as np

from unlearner.memory import Draft, Memory, Refused

WIDTH = 384


def embed(texts: list[str]) -> np.ndarray:
    return np.random.default_rng().normal(size=(len(texts), WIDTH))


def on_disk(path: Path) -> bytes:
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def timed(path: Path, size: int) -> dict[str, float]:
    """Texts are 16 words, drawn by Zipf's law. One in a hundred is to go, spread evenly."""
    rng, figures = np.random.default_rng(0), {}

    def text(length: int) -> str:
        return " ".join(f"w{rank}" for rank in rng.zipf(1.2, length) % 50_000)

    with Memory(path, embed=embed) as memory:
        for start in range(0, size, 5000):
            memory.add_many(
                Draft(f"{text(16)} {'planted' * (not n % 100)}{n}", f"subject {n % 100}")
                for n in range(start, min(start + 5000, size))
            )
        times = []
        for query in [text(6) for _ in range(101)]:
            start = time.perf_counter()
            memory.search(query)
            times.append(1000 * (time.perf_counter() - start))
        figures |= {"first search ms": times[0], "median ms": statistics.median(times)}
        figures |= {"slowest other ms": max(times[1:]), "file MB": path.stat().st_size / 1e6}
        start = time.perf_counter()
        figures["forgotten"] = len(memory.forget(subject="subject 0").removed)
        figures["forgetting s"] = time.perf_counter() - start
        start = time.perf_counter()
        memory.search(text(6))
        figures["next search ms"] = 1000 * (time.perf_counter() - start)
        return figures | {"markers left": on_disk(path).count(b"planted")}


def _work(path: Path, name: str) -> None:
    """Each step is noted in the process's own file once the store has acknowledged it."""
    rng, mine = Random(name), []
    with (
        Memory(path, embed=embed, summarise=lambda _: f"Anew {rng.random()}") as memory,
        (path.parent / f"{name}.steps").open("a", buffering=1) as steps,
    ):
        for step in count():
            marker = f"marker{name}x{step}x"
            mine.append((memory.add(f"This is {marker} here."), marker))
            print("added", *mine[-1], file=steps)
            sources = [mine[-1][0], *(hit.id for hit in memory.search("this", 1))]
            try:
                memory.add(f"About {marker}.", derived_from=sources)
            except Refused:
                continue
            if rng.random() < 0.6:
                chosen = mine.pop(rng.randrange(len(mine)))
                print("asked", *chosen, file=steps)
                memory.forget(chosen[0])
                print("forgot", *chosen, file=steps)


def killed(path: Path, kills: int, workers: int = 4) -> dict[str, int]:
    context, rng, names = multiprocessing.get_context("forkserver"), Random(0), count()
    context.set_forkserver_preload(["unlearner.memory"])

    def started() -> multiprocessing.process.BaseProcess:
        process = context.Process(target=_work, args=(path, str(next(names))), daemon=True)
        process.start()
        return process

    running, figures = [started() for _ in range(workers)], Counter[str]()
    for kill in range(kills):
        time.sleep(rng.uniform(0.02, 0.25))
        victim = running.pop(rng.randrange(len(running)))
        figures["crashes"] += not victim.is_alive()
        victim.kill()
        victim.join()
        running += [started()] if kill < kills - workers else []
    steps: dict[str, dict[str, str]] = {"added": {}, "asked": {}, "forgot": {}}
    for file in path.parent.glob("*.steps"):
        for action, one, marker in map(str.split, file.read_text().split("\n")[:-1]):
            steps[action][one] = marker
    with Memory(path, embed=embed) as memory:
        live, files = {entry.id for entry in memory.entries()}, on_disk(path)
        gone = [marker for one, marker in steps["asked"].items() if one not in live]
        figures["lost"] = len(steps["added"].keys() - steps["asked"].keys() - live)
        figures["back"] = len(steps["forgot"].keys() & live)
        figures["markers left"] = sum(marker.encode() in files for marker in gone)
        figures["faults"] = int(not memory.verify().ok)
    return dict(figures) | {action: len(done) for action, done in steps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(timed(Path(folder, "large.db"), options.size), flush=True)
        print(killed(Path(folder, "shared.db"), options.kills))


if __name__ == "__main__":
    main()
