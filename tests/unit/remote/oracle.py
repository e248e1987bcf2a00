"""What Hugging Face's libraries make of caches and data sets: oracle.py COMMAND ARGUMENT..."""

import importlib
import os
import sys
import time
from pathlib import Path


def download(name, *files):
    from huggingface_hub import hf_hub_download

    for file in files:
        print(Path(hf_hub_download(name, file)).read_text(), end="")


def download_revisions(name, file, *revisions):
    from huggingface_hub import hf_hub_download

    for revision in revisions:
        print(Path(hf_hub_download(name, file, revision=revision)).read_text(), end="")


def paths(*assignments):
    """A line for each NAME=VALUE, with the home, the two caches and the token's file under that variable alone."""
    from huggingface_hub import constants

    for assignment in assignments:
        name, value = assignment.split("=")
        os.environ[name] = value
        importlib.reload(constants)
        caches = (os.path.join(os.getcwd(), cache) for cache in (constants.HF_HUB_CACHE, constants.HF_ASSETS_CACHE))
        print(assignment, constants.HF_HOME, *caches, constants.HF_TOKEN_PATH)
        del os.environ[name]


def pauses(*urls):
    """A line for each URL, with the seconds that huggingface_hub would sleep before it gives up."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import http_backoff

    time.sleep = lambda seconds: print(int(seconds), end=" ")
    for url in urls:
        try:
            http_backoff("GET", url)
        except HfHubHTTPError:
            print()


def inspect_cache(name):
    from huggingface_hub import _CACHED_NO_EXIST, scan_cache_dir, try_to_load_from_cache

    report = scan_cache_dir()
    (repository,) = report.repos
    is_absent = try_to_load_from_cache(name, "added_tokens.json") is _CACHED_NO_EXIST
    print(repository.repo_id, list(repository.refs), repository.nb_files, report.warnings, is_absent)


def list_cached_dataset(name):
    from huggingface_hub import get_cached_repo_tree, snapshot_download

    folder = snapshot_download(name, repo_type="dataset", allow_patterns=["3.0.0/train-*"])
    print(len(get_cached_repo_tree(name, repo_type="dataset")), len(list(Path(folder).glob("3.0.0/*"))))


def split_files(*folders_and_configs):
    """A line for each FOLDER:CONFIG, with the files of its train and validation splits."""
    from datasets import load_dataset_builder

    for argument in folders_and_configs:
        folder, config = argument.split(":")
        files = load_dataset_builder(folder, config or None).config.data_files
        for split in ("train", "validation"):
            print(*(Path(file).relative_to(Path(folder).resolve()) for file in files.get(split, [])), end="|")
        print()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
