"""Digests for TFX's cache, which sees neither the content of files nor the code behind a name."""

import hashlib
from collections.abc import Collection
from importlib import metadata, resources
from importlib.resources.abc import Traversable


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()[:32]


def code_digest(*patterns: str, without: Collection[str] = ()) -> str:
    """Of the source files that match, such as `models/clahe` or `imaging/`, less those named."""
    sources: list[Traversable] = []
    for pattern in (*patterns, "schemas/anatomy", "schemas/features", "schemas/limits"):
        package, _, prefix = pattern.partition("/")
        files = sorted(resources.files(f"lgeseg.{package}").iterdir(), key=lambda file: file.name)
        matches = [file for file in files if file.is_file() and file.name.startswith(prefix)]
        if not matches:
            raise ValueError(f"no source file matches {pattern}")
        sources += [file for file in matches if file.name not in without]
    versions = (metadata.version(library) for library in ("tensorflow", "keras", "nibabel"))
    return digest(*versions, *(source.read_bytes() for source in sources))
