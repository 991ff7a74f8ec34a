"""`troth run --cluster`: the same cells, on the workers of dask.distributed. docs/cluster.md says whom that trusts."""

from importlib.util import find_spec

from troth.errors import Finding, UsageError

if find_spec("distributed") is None:
    _MISSING = "a cluster needs dask, which is not installed. Install Troth with its extra `cluster`."
    raise UsageError(Finding("missing_library", _MISSING, "--cluster"))
