"""Pretrained networks, built by timm. No code from a weights file or a hub is ever run."""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# With these, a config.json or a checkpoint could make timm unpickle any file.
_LOADING_ARGUMENTS = {"checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay"}
_USUAL_FILES = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = (".safetensors", ".pth", ".pth.tar", ".bin", ".pt")

# Meta publishes DINOv2 in the layout of transformers. It is timm's network under other names, and
# timm's own filter knows only those of Meta's first code.
_DINOV2_SIZES = {384: "small", 768: "base", 1024: "large"}
_DINOV2_NAMES = {
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.|dinov2\.": "",
    r"encoder\.layer": "blocks",
    r"attention\.attention\.query": "attn.qkv",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm": "norm",
}


class _Normalised(nn.Module):
    def __init__(self, network: nn.Module, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.network = network
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None], persistent=False)
        self.std = nn.Buffer(torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.std)

    def train(self, mode: bool = True) -> "_Normalised":
        # Batch statistics of augmented views do not suit whole images, so the model keeps its own.
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
                module.eval()
        return self


@dataclass(frozen=True)
class Pretrained:
    """All that rebuilds a network without its files, in values that a checkpoint can hold."""

    architecture: str
    arguments: dict[str, Any]
    shape: list[int]
    mean: list[float]
    std: list[float]
    weights: dict[str, Tensor]

    def build(self) -> tuple[nn.Module, int]:
        """The encoder of pixels from 0 to 1, and its number of features."""
        network = _create(self.architecture, self.arguments)
        network.load_state_dict(self.weights)
        encoder = _Normalised(network, self.mean, self.std)
        with torch.no_grad():
            return encoder, encoder.eval()(torch.zeros(1, *self.shape)).shape[1]


def fetch(name: str, weights: str = "", side: int = 0) -> Pretrained:
    """Takes a name in timm or on the Hugging Face Hub, or a folder or file of a saved model.

    The file ``weights`` takes the place of the model's own, and ``side`` of its input size.
    """
    try:
        # timm's training script stores its flags beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            found = _fetch(name, weights, side)
        found.build()
    except ModuleNotFoundError:
        raise
    except Exception as error:
        # The hub's client, two file formats and timm each fail in their own ways.
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise ValueError(f"cannot load the encoder {weights or name}: {cause}") from error
    return found


def _create(architecture: str, arguments: dict[str, Any], **loading: Any) -> nn.Module:
    import timm

    if ":" in architecture or not timm.is_model(architecture):
        raise ValueError(f"this version of timm has no model {architecture}")
    if refused := sorted(arguments.keys() & _LOADING_ARGUMENTS):
        raise ValueError(f"a model's arguments may not load weights, but hold {refused}")
    return timm.create_model(architecture, **loading, **arguments)


def _fetch(name: str, weights: str, side: int) -> Pretrained:
    import timm

    described, place = _description(name)
    is_dinov2 = described.get("model_type") == "dinov2"
    if is_dinov2 and described["hidden_size"] in _DINOV2_SIZES:
        size = _DINOV2_SIZES[described["hidden_size"]]
        # Its preprocessor's size. timm's is the 518 pixels of the last phase of training.
        described, side = {"architecture": f"vit_{size}_patch14_dinov2"}, side or 224
    if "architecture" not in described:
        raise ValueError("it is no timm model. In Python, fcl_ext.diagnose takes any module.")
    architecture = described["architecture"]
    if not timm.is_model(architecture):
        raise ValueError(f"this version of timm has no model {architecture}")
    # An older config.json has these at its top level.
    stated = described.get("pretrained_cfg", described)
    own = vars(timm.get_pretrained_cfg(architecture)) | stated
    channels, side = own["input_size"][0], side or own["input_size"][-1]
    arguments = (described.get("model_args") or {}) | {"num_classes": 0, "in_chans": channels}
    arguments |= {"img_size": side} if own["fixed_input_size"] else {}
    source: dict[str, Any] = {}
    if weights or place:
        state = _read(Path(weights) if weights else place, stated.get("hf_hub_filename"))
        heads = own["classifier"] or ()
        heads = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
        state = _from_dinov2(state) if is_dinov2 else state
        state = {key: value for key, value in state.items() if not key.startswith(heads)}
        if not state:
            raise ValueError("the file holds no weights")
        # With a head to drop, timm would let another network's weights pass.
        source = {"state_dict": state, "num_classes": 0, "input_size": own["input_size"]}
    elif own["hf_hub_id"] and own["hf_hub_filename"] and own["custom_load"] != "hf":
        # Left to itself, timm 1.0.22 unpickles such a file without limits.
        source = {"state_dict": _read(own["hf_hub_id"], own["hf_hub_filename"])}
    network = _create(architecture, arguments, pretrained=True, pretrained_cfg_overlay=source)
    shape, mean, std = [channels, side, side], list(own["mean"]), list(own["std"])
    return Pretrained(architecture, arguments, shape, mean, std, dict(network.state_dict()))


def _description(name: str) -> tuple[dict[str, Any], Path | str]:
    """A model's config.json, and its path or repository. One that timm lists needs neither."""
    import timm
    from huggingface_hub import hf_hub_download

    on_hub, on_disk = name.startswith(("hf-hub:", "hf_hub:")), name.startswith("local-dir:")
    name = name.partition(":")[2] if on_hub or on_disk else name
    listed, path = name.removeprefix("timm/"), Path(name).expanduser()
    if not on_disk and "@" not in listed and timm.is_model(listed):
        return {"architecture": listed}, ""
    if on_hub or not (on_disk or path.exists()):
        repository, _, revision = name.partition("@")
        if name.endswith(_SUFFIXES) or len(Path(repository).parts) != 2:
            raise ValueError("it is no file or folder, and timm has no model of that name")
        config = Path(hf_hub_download(repository, "config.json", revision=revision or None))
        return json.loads(config.read_bytes()), name
    config = (path if path.is_dir() else path.parent) / "config.json"
    if not config.exists():
        raise ValueError(
            f"there is no {config} to say which network it is. Give the network's name in timm "
            "as --encoder, and the file as --weights."
        )
    return json.loads(config.read_bytes()), path


def _read(place: Path | str, filename: str | None) -> dict[str, Tensor]:
    """The weights in a file or folder, or in the repository that a text names."""
    from timm.models import load_state_dict, load_state_dict_from_hf

    if isinstance(place, str):
        # It takes the safetensors file of that name where there is one.
        return load_state_dict_from_hf(place, filename or "pytorch_model.bin", weights_only=True)
    if place.is_dir():
        files = [place / name for name in _USUAL_FILES if (place / name).is_file()][:1]
        files = files or sorted(path for path in place.iterdir() if path.name.endswith(_SUFFIXES))
        if len(files) != 1:
            raise ValueError(f"it holds {len(files)} files of weights. Give one as --weights.")
        (place,) = files
    if not place.is_file():
        raise ValueError("there is no such file")
    return load_state_dict(str(place), weights_only=True)


def _from_dinov2(state: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in state.items():
        if key.endswith(("mask_token", "key.weight", "key.bias", "value.weight", "value.bias")):
            continue
        if ".query." in key:
            value = torch.cat([state[key.replace("query", n)] for n in ("query", "key", "value")])
        for old, new in _DINOV2_NAMES.items():
            key = re.sub(old, new, key)
        renamed[key] = value
    return renamed
