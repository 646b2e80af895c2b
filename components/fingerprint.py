"""Digests for TFX's cache, which sees neither the content of files nor the code behind a name."""

import hashlib
from collections.abc import Collection
from importlib import import_module, metadata
from pathlib import Path


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()[:32]


def code_digest(*patterns: str, without: Collection[str] = ()) -> str:
    """Of the source files whose paths start so, as with `models/clahe` or `imaging/`."""
    sources: list[Path] = []
    for pattern in (*patterns, "schemas/labels", "schemas/features", "schemas/limits"):
        package = pattern.partition("/")[0]
        root = Path(import_module(f"lgeseg.{package}").__path__[0])
        named = {
            f"{package}/{file.relative_to(root).as_posix()}": file
            for file in sorted(root.rglob("*"))
            if file.suffix in (".py", ".html")
        }
        matches = [name for name in named if name.startswith(pattern)]
        if not matches:
            raise ValueError(f"no source file matches {pattern}")
        sources += [named[name] for name in matches if not name.startswith(tuple(without))]
    versions = (metadata.version(library) for library in ("tensorflow", "keras", "nibabel"))
    return digest(*versions, *(source.read_bytes() for source in sources))
