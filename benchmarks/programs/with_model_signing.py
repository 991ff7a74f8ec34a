"""The speed at which model-signing digests a folder that is in the page cache, and BLAKE3 its bytes in memory."""

import json
import sys
from pathlib import Path
from timeit import repeat

from blake3 import blake3
from model_signing.hashing import Config

folder = Path(sys.argv[1])
content = b"".join(path.read_bytes() for path in folder.iterdir())
ways = {
    "model-signing": lambda: Config().hash(folder),
    "with BLAKE3": lambda: Config().use_file_serialization(hashing_algorithm="blake3").hash(folder),
    "threaded BLAKE3 alone": lambda: blake3(content, max_threads=blake3.AUTO).digest(),
}
print(json.dumps({name: len(content) / min(repeat(way, number=1, repeat=7)) for name, way in ways.items()}))
