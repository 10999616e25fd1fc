"""Find the benchmark's graphs, in a folder or on the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path

from memtrace_plugin.errors import InputError

DATASET = "zjunlp/MemTraceBench"
SPLITS = ("long_context", "rag", "mem0", "evermemos")


def chosen_splits(typed: Sequence[str]) -> list[str]:
    """The splits that the user asked for, however they were spelled. None means all."""
    names = [name.strip().lower().replace("-", "_") for name in typed]
    for name, given in zip(names, typed, strict=True):
        if name not in SPLITS:
            raise InputError(f"MemTraceBench has no split {given!r}: choose among {', '.join(SPLITS)}.")
    return [split for split in SPLITS if split in names or not names]


def download(splits: Sequence[str]) -> Path:
    """The dataset's folder in the Hub's cache. What is there already is not fetched again."""
    import huggingface_hub

    patterns = [f"{split}/*.json" for split in splits]
    try:
        return Path(huggingface_hub.snapshot_download(DATASET, repo_type="dataset", allow_patterns=patterns))
    except Exception as error:
        # The client raises its HTTP library's own errors, and that library differs between its versions.
        raise InputError(
            f"{DATASET} could not be downloaded ({type(error).__name__}): try again, or name a folder that holds it."
        ) from error


def graph_files(place: Path, splits: Sequence[str]) -> list[Path]:
    """The graphs in the dataset's folder, in one split's folder, or the one file that is named."""
    if not place.exists():
        raise InputError(f"{place} does not exist: name MemTraceBench's folder, or nothing to download it.")
    if place.is_file():
        return [place]
    if any((place / split).is_dir() for split in SPLITS):
        folders = [place / split for split in splits]
    else:
        folders = [place] if len(splits) == len(SPLITS) or place.name in splits else []
    # macOS leaves a `._name.json` beside each file that it copies to a foreign disk.
    files = [file for folder in folders for file in sorted(folder.glob("[!.]*.json"))]
    if not files:
        raise InputError(f"{place} holds no graphs: they are named like {splits[0]}/locomo_locomo-1.json.")
    return files
