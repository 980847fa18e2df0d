"""timm backbones: finding their weights, and their early layers."""

from pathlib import Path
from typing import Any

import huggingface_hub as hub
import timm
import torch
from torch import nn

from engine.method import InputError, nearest

_HUB_FILE = "model.safetensors"


def build_backbone(name: str, size: tuple[int, int], pretrained: bool | Path) -> Any:
    """A network from images [N, 3, H, W] to pooled features [N, D]."""
    options: dict[str, Any] = {}
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if pretrained:
        file = _weights_file(name, pretrained)
        options["pretrained_cfg_overlay"] = {"file": file, "custom_load": file.endswith(".npz")}
    return timm.create_model(name, pretrained=bool(pretrained), num_classes=0, **options)


def early_modules(backbone: Any) -> list[nn.Module]:
    """The modules down to the last stage of stride 8: conv1 to layer2 of a ResNet."""
    info = getattr(backbone, "feature_info", [])
    stages = [stage["module"] for stage in getattr(info, "info", info) if stage["reduction"] <= 8]
    modules = dict(backbone.named_modules())
    if not stages or stages[-1] not in modules:
        raise InputError(
            "this backbone has no stage of stride 8 to freeze. Set freeze_early: false.",
            "freeze_early",
        )
    last = stages[-1]
    before = list(modules)[1 : list(modules).index(last) + 1]
    return [modules[name] for name in before if not last.startswith(f"{name}.")]


def check_backbone(
    name: str, size: tuple[int, int], pretrained: bool | Path, freeze_early: bool
) -> None:
    """Raises `InputError` unless the backbone exists, gets its weights and takes the images."""
    model, _, tag = name.partition(".")
    if not timm.is_model(model):
        hint = nearest(model, timm.list_models())
        hint = "timm.list_models() gives the names." if hint.startswith("Known") else hint
        raise InputError(f"timm has no backbone {model!r}. {hint}", "backbone")
    tagged = timm.list_pretrained(f"{model}.*")
    if tag and name not in tagged:
        hint = nearest(name, tagged)
        raise InputError(f"timm has no weights named {name!r}. {hint}", "backbone")
    file = _weights_file(name, pretrained) if pretrained else None
    try:
        backbone = build_backbone(name, size, pretrained).eval()
    except Exception as error:  # each of timm's file formats has errors of its own
        what = f"load {file} into" if file else "build"
        message = f"cannot {what} {name}: {_gist(error)}"
        raise InputError(message, "pretrained" if file else "backbone") from None
    try:
        with torch.no_grad():
            backbone(torch.zeros(1, 3, *size))
    except (RuntimeError, AssertionError, ValueError) as error:
        message = f"{name} cannot take images of this size: {_gist(error)}"
        raise InputError(message, "image_size") from None
    if freeze_early:
        early_modules(backbone)


def _weights_file(name: str, pretrained: bool | Path) -> str:
    if isinstance(pretrained, Path):
        return str(pretrained)
    advice = (
        "Set `pretrained` to a file of its weights, choose another `backbone`, or set "
        "`pretrained: false` to start from random weights."
    )
    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(f"the Hugging Face Hub has no {name}. {advice}", "backbone")
    if isinstance(cached := hub.try_to_load_from_cache(repository, _HUB_FILE), str):
        return cached
    try:
        # A download retries for long when there is no network. One request does not.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _HUB_FILE), timeout=5)
        return hub.hf_hub_download(repository, _HUB_FILE)
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise InputError(
            f"cannot download {repository} from the Hugging Face Hub ({_gist(error)}). {advice}",
            "backbone",
        ) from None


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[:160] or type(error).__name__
