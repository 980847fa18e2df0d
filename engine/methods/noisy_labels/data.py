"""The `data` section, with the hooks that read its files."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from engine.method import Description, InputError, digest_files
from engine.methods.noisy_labels.data_keys import POSES, DataKeys

if TYPE_CHECKING:
    from engine.methods.noisy_labels.split import Dataset


class Data(DataKeys):
    """A table of numeric features and a label, by default split 8:1:1."""

    def load(self) -> "Dataset":
        """The table and its test rows. The files are read again only if they have changed."""
        return _load(self, *self.contents().values())

    def contents(self) -> Mapping[str, str]:
        if self.format == "poses":
            return {"format": f"poses {digest_files([('', POSES)])}"}
        if self.format == "mnist":
            from engine.methods.noisy_labels.mnist import mnist_files

            return {"path": digest_files((one.name, one) for one in mnist_files(self.folder))}
        return {
            key: digest_files(
                (f"{n}/{one.name}" if files[1:] else "", one) for n, one in enumerate(files)
            )
            for key, files in self._files().items()
        }

    def check(self) -> None:
        self.load()

    def describe(self) -> Description:
        from engine.methods.noisy_labels.description import describe

        return describe(self, self.load())

    def caveats(self) -> Collection[str]:
        if self.format == "poses":
            return (
                "The poses data is not UP-Fall, and is split by frame: these figures cannot be "
                "compared with the JoCoT paper's.",
            )
        if self.format == "table":
            with suppress(InputError):  # `check` names what is wrong, and a dry run needs no data
                return _caveats(self, *self.contents().values())
        return ()


@lru_cache(maxsize=2)
def _load(data: Data, *digests: str) -> "Dataset":
    from engine.methods.noisy_labels.mnist import read_mnist
    from engine.methods.noisy_labels.split import Dataset
    from engine.methods.noisy_labels.table import read_table

    return Dataset(read_mnist(data.folder) if data.format == "mnist" else read_table(data), data)


@cache
def _caveats(data: Data, *digests: str) -> list[str]:
    from engine.methods.noisy_labels.description import table_caveats

    return table_caveats(data, data.load())
