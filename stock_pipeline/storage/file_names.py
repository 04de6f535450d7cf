"""File names for user-supplied identifiers."""

import hashlib
import re


def to_file_name(name: str) -> str:
    """Return a path-safe form of `name` that is unique on case-insensitive file systems too."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    slug = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
    return f"{slug}.{hashlib.sha256(name.encode()).hexdigest()[:12]}"
