"""Finds a model's files on this machine or the Hugging Face hub, by the rules of docs/hub.md."""

import json
import re
from pathlib import Path

from mpkc import _arguments
from mpkc._arguments import PathLike
from mpkc._errors import BadInput, Failure

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".json", ".mlir", ".mpk", ".onnx", ".safetensors")
_INDEX = "model.safetensors.index.json"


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
        raise BadInput(f"{repository}: the repository has no {file}")
    return path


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
    _download(repository, "generation_config.json", commit)
    if (folder / _INDEX).exists() or not _download(repository, "model.safetensors", commit):
        index = _download(repository, _INDEX, commit)
        if index is None:
            raise BadInput(
                f"{repository}: the repository has neither model.safetensors nor {_INDEX}; only "
                "safetensors weights are read"
            )
        for shard in _shards(index):
            _require(repository, shard, commit)
    return folder
