"""A worker's Python imports this as it starts: from then on, torch comes with the stand-in GPU."""

import sys
from importlib.util import find_spec


class _AfterTorchvision:
    """The stand-in imports torchvision, so it waits for whichever of the two is asked for first."""

    def find_spec(self, name, path, target=None):
        if name not in ("torch", "torchvision"):
            return None
        sys.meta_path.remove(self)
        spec = find_spec(name)
        load = spec.loader.exec_module

        def load_and_install(module):
            load(module)
            import standin

            standin.install()

        spec.loader.exec_module = load_and_install
        return spec


sys.meta_path.insert(0, _AfterTorchvision())
