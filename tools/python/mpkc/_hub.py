"""Finds a model's files on this machine or the Hugging Face hub, with the command's resolver."""

from pathlib import Path

from mpkc import _arguments, _resolver
from mpkc._arguments import PathLike
from mpkc._errors import BadInput, Failure


def _local(name: str, model: PathLike, revision: str | None) -> Path | None:
    path = _arguments.path(name, model)
    if not path.exists():
        if isinstance(model, str) and model.isascii() and _resolver.looks_like_hub_id(model):
            return None
        raise BadInput(f"{path}: no such file or folder")
    if revision is not None:
        raise BadInput(f"revision is for hub ids, and {path} is on this machine")
    return path


def _download(cache: Path, repository: str, revision: str, files: list[str]) -> bool:
    """Runs the client in this process, so that a notebook's login and progress bars apply."""
    from huggingface_hub import errors, hf_hub_download

    for file in files:
        try:
            hf_hub_download(repository, file, revision=revision, cache_dir=cache)
        except errors.RemoteEntryNotFoundError:
            continue
        except errors.LocalEntryNotFoundError as error:
            # A mirror may answer 404 without the header that tells the client what is missing.
            cause = error.__cause__
            if not isinstance(cause, errors.HfHubHTTPError) or cause.response.status_code != 404:
                return False
        except (
            errors.HFValidationError,
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
        ):
            return False
        except OSError as error:
            raise Failure(f"{repository}: {file} could not be downloaded: {error}") from error
    return True


def _snapshot(model: PathLike, revision: str | None, with_weights: bool) -> Path:
    return _resolver.resolve(str(model), revision or "main", with_weights, _download)


def find_shapes(name: str, model: PathLike, revision: str | None) -> Path:
    """Of a hub id, only the config is fetched."""
    return _local(name, model, revision) or _snapshot(model, revision, False) / "config.json"


def find_checkpoint(name: str, model: PathLike, revision: str | None) -> Path:
    return _local(name, model, revision) or _snapshot(model, revision, True)
