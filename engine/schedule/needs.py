"""What a task needs of a GPU, going by those that have had one to themselves."""

from typing import NamedTuple

HEADROOM = 1.1


class Need(NamedTuple):
    memory: int
    processes: int

    def most(self, other: "Need") -> "Need":
        return Need(*map(max, self, other))


class Needs:
    """The most that each method has been seen to take, for each size of pack."""

    def __init__(self) -> None:
        self._peaks: dict[str, dict[int, Need]] = {}

    def observe(self, method: str, pack_size: int, peak: Need) -> None:
        if peak.memory > 0:  # or else it came and went between two looks
            peaks = self._peaks.setdefault(method, {})
            peaks[pack_size] = peak.most(peaks.get(pack_size, peak))

    def of(self, method: str, pack_size: int) -> Need | None:
        peaks = self._peaks.get(method, {})
        if not (sizes := [size for size in peaks if size >= pack_size]):
            return None
        memory, processes = peaks[min(sizes)]
        return Need(round(memory * HEADROOM), max(1, processes))
