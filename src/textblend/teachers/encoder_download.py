"""Getting an encoder's files from the Hugging Face Hub once, and from the cache after that."""

import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import (
    HfApi,
    constants,
    get_cached_repo_tree,
    hf_hub_download,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import CachedRepoTreeNotFoundError

from textblend.training.clock import Clock

# A repository often holds its weights in several other formats too, which are left there.
_SETTINGS = re.compile(r"[^/]+\.(codes|json|model|spm|txt)|[^/]+/config\.json|README\.md")
_SAFETENSORS = re.compile(r"model([-.]\d+-of-\d+)?\.safetensors|model\.safetensors-\d+.*")
_PICKLES = re.compile(r"pytorch_model(-\d+-of-\d+)?\.bin")
# All that the default teachers need. Their sentence-transformers settings are our defaults.
_DEFAULT_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def download_encoder(name: str, commit: str | None, clock: Clock, *, with_weights: bool) -> Path:
    """The encoder's folder in the cache. Downloading does not count against the time budget.

    `commit` is given for a default teacher. Any other comes from its main branch.
    """
    config = try_to_load_from_cache(name, "config.json", revision=commit)
    cached = Path(config).parent if isinstance(config, str) else None
    listed = _DEFAULT_FILES if commit else _cached_listing(name)
    if (
        cached
        and listed
        and all((cached / file).exists() for file in _needed(listed, with_weights))
    ):
        return cached
    with clock.paused():
        try:
            found = HfApi().model_info(name, revision=commit, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception:  # the HTTP client has its own types
            if listed or not cached or not _weights([file.name for file in cached.iterdir()]):
                raise
            # transformers put it there, and fetches no sentence-transformers settings.
            if not (cached / "modules.json").exists():
                clock.reporter.notice(
                    f"The Hub cannot be reached to see whether {name} has its own pooling or "
                    "prefix, so it is used as the cache has it."
                )
            return cached
        part = "weights" if with_weights else "tokeniser"
        clock.reporter.notice(f"Downloading the {part} of {name}.")
        files = _needed([file.rfilename for file in found.siblings or ()], with_weights)
        # Asking by branch records in the cache where main is, which the next run looks up.
        hf_hub_download(name, "config.json", revision=commit)
        # The files are those of the commit that was listed, wherever main points by now.
        return Path(snapshot_download(name, revision=found.sha, allow_patterns=files))


def _cached_listing(name: str) -> list[str]:
    """The repository's files. Only this tells a file that it lacks from one not yet fetched."""
    try:
        return [file.path for file in get_cached_repo_tree(name)]
    except CachedRepoTreeNotFoundError:
        return []


def _needed(files: Sequence[str], with_weights: bool) -> list[str]:
    return [*filter(_SETTINGS.fullmatch, files), *(_weights(files) if with_weights else ())]


def _weights(files: Sequence[str]) -> list[str]:
    return [*filter(_SAFETENSORS.fullmatch, files)] or [*filter(_PICKLES.fullmatch, files)]
