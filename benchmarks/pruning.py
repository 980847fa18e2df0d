"""The compute that pruning saves in a search, and what it costs in validation accuracy.

    python -m benchmarks.pruning [--storage FOLDER]

JoCoR on `poses`, over lr and λ, in four noise settings. Compute is epochs trained in the search.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import engine
from engine.store import Store
from engine.store.sweeps import load_snapshot

EPOCHS = 40
SPEC = f"""
method: jocor
config: {{hidden: [64, 64], epochs: {EPOCHS}}}
grid:
  noise.type: [pairflip, symmetric]
  noise.rate: [0.2, 0.4]
search:
  space:
    lr: {{low: 1e-4, high: 1e-1, log: true}}
    lambda: {{low: 0.05, high: 0.95}}
  trials: 30
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--storage", type=Path, help="keeps the stores here")
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().storage or Path(scratch)
        spec = Path(scratch, "pruning.yaml")
        spec.write_text(SPEC)
        print("| Pruner | Epochs trained | Pruned | Winners' validation accuracy | Mean |")
        print("|---|---|---|---|---|")
        for pruner in ("none", "median", "hyperband"):
            store = str(folder / pruner)  # its own, so that none borrows another's trials
            engine.sweep(spec, set={"search.pruner": pruner}, storage=store, local=True)
            snapshot = load_snapshot(Store(store), "pruning")
            trained = snapshot.results | snapshot.pruned
            searches = [cell.search for cell in snapshot.sweep.cells]
            tried = [suggestion for search in searches for suggestion in search.suggestions]
            epochs = sum(trained[suggestion.keys[0]].steps for suggestion in tried)
            best = [search.suggestions[search.winner].value for search in searches]
            print(
                f"| {pruner} | {epochs:,} ({epochs / EPOCHS / len(tried):.0%}) "
                f"| {len(snapshot.pruned)} of {len(tried)} "
                f"| {', '.join(f'{value:.1f}' for value in best)} | {fmean(best):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
