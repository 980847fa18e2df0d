"""Gathers what a machine without a network needs, on a machine that has one.

python -m benchmarks.qualify.carry FOLDER [--python-version 3.12] [--market FOLDER]
"""

import argparse
import hashlib
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXPECTED = ("torch", "torchvision", "timm", "scipy", "pyarrow", "pandas", "pip")
"""What the GPU machine must have already."""
CARRIED = ("pydantic", "nvidia-ml-py", "pathspec", "psutil", "rich", "ruamel.yaml")
"""All but the first are for the `sharing` stage, which runs whole sweeps."""
PART_BYTES = 48 * 2**20
MARKET, WEIGHTS = "Market-1501-v15.09.15", "resnet50.safetensors"
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64")
_PARTS = "wheels/market.json"


def gather_wheels(folder: Path, python: str) -> None:
    """`CARRIED` and what they need, and engine's own wheel for the names of its methods."""
    wheels = folder / "wheels"
    for stale in wheels.glob("*.whl"):
        stale.unlink()
    target = [f"--python-version={python}", *(f"--platform={name}" for name in _PLATFORMS)]
    pins = ["--constraint", ROOT / "constraints.txt"]
    _pip("download", "--only-binary=:all:", *target, *pins, "--dest", wheels, *CARRIED)
    _pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels, ROOT)


def install_wheels(folder: Path, site: Path) -> None:
    """Installs them for this process and its children, behind the checkout's own code."""
    if not (wheels := sorted(folder.glob("wheels/*.whl"))):
        sys.exit(f"{folder}/wheels has no wheels. Make them with benchmarks.qualify.carry.")
    _pip("install", "--no-index", "--no-deps", "--no-compile", "--target", site, *wheels)
    sys.path[:0] = [str(ROOT), str(site)]


def pack_market(folder: Path, market: Path, weights: Path) -> None:
    """One archive of the images that count and the weights, cut into parts that travel alone."""
    from engine.methods.reid.data import Data

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=3, dereference=True) as tar:
        tar.add(weights, WEIGHTS)
        for _, file in Data(path=market.absolute()).read().labelled_files():
            tar.add(file, Path(MARKET, *Path(file).parts[-2:]))
    archive.seek(0)
    digests: dict[str, str] = {}
    while part := archive.read(PART_BYTES):
        name = f"market.{len(digests) + 1}"
        (folder / name).write_bytes(part)
        digests[name] = hashlib.sha256(part).hexdigest()
    (folder / _PARTS).parent.mkdir(exist_ok=True)
    (folder / _PARTS).write_text(json.dumps(digests))


def unpack_market(folder: Path, root: Path) -> bool:
    """Puts the data and the weights under `root`, or returns False if none were packed."""
    if not (folder / _PARTS).exists():
        return False
    parts = []
    for name, digest in json.loads((folder / _PARTS).read_text()).items():
        parts.append((folder / name).read_bytes() if (folder / name).exists() else b"")
        if hashlib.sha256(parts[-1]).hexdigest() != digest:
            raise FileNotFoundError(f"{folder / name} is missing or damaged. Send it again.")
    with tarfile.open(fileobj=io.BytesIO(b"".join(parts))) as tar:
        tar.extractall(root, filter="data")
    return True


def _pip(*words: object) -> None:
    quiet = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, words), *quiet], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.qualify.carry", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python-version", default="3.12", help="the GPU machine's")
    parser.add_argument("--market", type=Path, help="Market-1501's folder, for the last stage")
    parser.add_argument("--weights", type=Path, help="in place of timm/resnet50.tv_in1k's")
    options = parser.parse_args()
    gather_wheels(options.folder, options.python_version)
    if options.market:
        from huggingface_hub import hf_hub_download

        weights = options.weights or hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors")
        pack_market(options.folder, options.market, Path(weights))
    for file in sorted(path for path in options.folder.rglob("*") if path.is_file()):
        print(f"{file.stat().st_size / 2**20:6.1f} MiB  {file}")
    print(f"The GPU machine needs Python {options.python_version}, {', '.join(EXPECTED)}.")


if __name__ == "__main__":
    main()
