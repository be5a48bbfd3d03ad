"""Reads remote Parquet files through fsspec, such as s3://bucket/plate.parquet."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hetdb.errors import InputError
from hetdb.readers.arrow import ParquetFile
from hetdb.readers.export import Export


def is_url(location: object) -> bool:
    return isinstance(location, str) and bool(re.match(r"[a-z][a-z0-9+]+://", location))


def resolve_filesystem(url: str, *, is_shared: bool = True) -> tuple[Any, str]:
    """Return the fsspec file system of `url`, and the path within it.

    Unless `is_shared`, the file system is a new instance, with its own connection.
    """
    if re.match(r"[^/]*//[^/]*:[^/]*@|.*\?.*=", url):
        raise InputError(
            "a URL must not contain a password or token, which would be stored with the cells. "
            "Give it to fsspec through its configuration or the environment."
        )
    try:
        import fsspec

        return fsspec.core.url_to_fs(url, skip_instance_cache=not is_shared)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{url} needs fsspec (pip install '.[cluster]') and its driver: {error}"
        ) from error
    except OSError as error:
        raise InputError(f"cannot connect to {url}: {error}") from error


def find_remote_files(url: str) -> dict[str, str]:
    """Map the URL of each Parquet file at or under `url` to a hash of its listing metadata."""
    filesystem, path = resolve_filesystem(url)
    try:
        entries = filesystem.find(path, detail=True)
    except OSError as error:
        raise InputError(f"cannot read {url}: {error}") from error
    files = {
        _build_url(filesystem, url, name): hashlib.sha256(repr(file_info).encode()).hexdigest()
        for name, file_info in sorted(entries.items())
        if name == path or name.lower().endswith((".parquet", ".pq"))
    }
    if not files:
        raise InputError(
            f"there is no Parquet file at {url}. Copy other formats to a local directory."
        )
    return files


def _build_url(filesystem: Any, base_url: str, path: str) -> str:
    """Return the URL of `path`, with the user, host and port of `base_url` if `path` lacks them."""
    parts = urlsplit(base_url)
    url = f"{parts.scheme}://{parts.netloc}/{path.lstrip('/')}"
    # The host is already in the path if it is a bucket, as in s3://bucket/key.
    return url if filesystem._strip_protocol(url) == path else filesystem.unstrip_protocol(path)


class RemoteParquet(ParquetFile):
    """A Parquet file at `url`. Its `path` is used only to infer the plate name."""

    def __init__(self, url: str) -> None:
        self._url = url
        super().__init__(Path(url))

    @property
    def location(self) -> str:
        return self._url

    def get_opener(self) -> Callable[[], Export]:
        return partial(RemoteParquet, self._url)

    def compute_content_hash(self) -> str:
        with self._open_stream() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _open_stream(self) -> Any:
        filesystem, path = resolve_filesystem(self._url)
        return filesystem.open(path, "rb")
