"""Finds a model's files on this machine or the Hugging Face hub, by the rules of docs/hub.md."""

import json
import re
from itertools import chain
from pathlib import Path, PurePosixPath

from mpkc import _arguments
from mpkc._arguments import PathLike
from mpkc._errors import BadInput, Failure

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".json", ".mlir", ".mpk", ".onnx", ".safetensors")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def _local(name: str, model: PathLike, revision: str | None) -> Path | None:
    path = _arguments.path(name, model)
    is_id = isinstance(model, str) and _HUB_ID.fullmatch(model) and path.suffix not in _FILE_ENDINGS
    if is_id and not path.exists():
        return None
    if not path.exists():
        raise BadInput(f"{path}: no such file or folder")
    if revision is not None:
        raise BadInput(f"revision is for hub ids, and {path} is on this machine")
    return path


def _download(repository: str, file: str, revision: str | None) -> Path | None:
    """None if the repository has no such file. What is cached needs no network."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file, revision=revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, file, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (
        errors.HFValidationError,
        errors.LocalEntryNotFoundError,
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
    ) as error:
        raise BadInput(
            f"{repository}: no such file or folder, and the hub did not give {file} at revision "
            f"{revision or 'main'} of a model by that name; check the spelling and the network, "
            "and for a private or gated model set HF_TOKEN"
        ) from error
    except OSError as error:
        raise Failure(f"{repository}: {file} could not be downloaded: {error}") from error


def _require(repository: str, file: str, revision: str | None) -> Path:
    path = _download(repository, file, revision)
    if path is None:
        _refuse_adapter(repository, revision)
        raise BadInput(f"{repository}: the repository has no {file}")
    return path


def _refuse_adapter(repository: str, revision: str | None) -> None:
    try:
        adapter = _download(repository, "adapter_config.json", revision)
    except BadInput:
        # Out of the hub's reach, a cache that knows of none will do, as it does for transformers.
        return
    if adapter:
        raise BadInput(
            f"{repository}: the repository has an adapter (LoRA), which mpkc would not apply; "
            "merge it with PEFT's merge_and_unload, and use the folder that save_pretrained writes"
        )


def _weight_files(config: Path) -> tuple[str, ...]:
    """Any one of these will do, and the first is preferred."""
    try:
        named = json.loads(config.read_bytes()).get("transformers_weights")
    except (AttributeError, ValueError):
        raise BadInput(f"{config}: expected a JSON object") from None
    if named is None:
        return _WEIGHTS
    if not str(named).endswith((".safetensors", ".safetensors.index.json")):
        raise BadInput(
            f"{config}: transformers_weights is {named!r}; expected a safetensors file or its index"
        )
    return (_inside(config, str(named)),)


def _inside(source: Path, name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise BadInput(f"{source}: expected the name of a file in the repository, found {name!r}")
    return str(path)


def _shards(index: Path) -> list[str]:
    try:
        return sorted(
            {str(shard) for shard in json.loads(index.read_bytes())["weight_map"].values()}
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{index}: expected JSON with a weight_map of tensors to files") from None


def find_shapes(name: str, model: PathLike, revision: str | None) -> Path:
    """Of a hub id, only the config is fetched."""
    return _local(name, model, revision) or _require(str(model), "config.json", revision)


def find_checkpoint(name: str, model: PathLike, revision: str | None) -> Path:
    if local := _local(name, model, revision):
        return local
    repository = str(model)
    folder = _require(repository, "config.json", revision).parent
    # The cache names the folder after the commit, which stays put while a branch may move.
    commit = folder.name
    _refuse_adapter(repository, commit)
    _download(repository, "generation_config.json", commit)
    names = _weight_files(folder / "config.json")
    cached = [folder / name for name in names if (folder / name).exists()]
    found = chain(cached, (_download(repository, name, commit) for name in names))
    weights = next(filter(None, found), None)
    if weights is None:
        raise BadInput(
            f"{repository}: the repository has no {' or '.join(names)}; only safetensors weights "
            "are read"
        )
    if weights.suffix == ".json":
        for shard in _shards(weights):
            _require(repository, _inside(weights, shard), commit)
    return folder
