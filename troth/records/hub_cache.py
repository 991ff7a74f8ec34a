"""The Hugging Face cache, in which each file of a download is a link to a blob that is named by its digest."""

import os
import re
from pathlib import Path

# A repository's own blob, or one that several share.
_BLOB = re.compile(r"/(?:(?:dataset|model|space)s--[^/]+/blobs|blobs/[0-9a-f]{2})/(?:[0-9a-f]{40}|[0-9a-f]{64})$")


def cached_blob(link: Path) -> Path | None:
    """The file in the cache that a link leads to. Other links are not followed: they could lead to a key."""
    if not os.path.islink(link):  # noqa: PTH114 - Path raises on a name that is too long
        return None
    target = Path(os.path.realpath(link))
    return target if _BLOB.search(target.as_posix()) and target.is_file() else None
