"""Optional fast paths. Each gives the outputs of plain transformers, or fails its self-test and is left off."""

ONEDNN_LINEAR = "onednn_linear"
SHARED_PREFIXES = "shared_prefixes"
PREALLOCATED_KV_CACHE = "preallocated_kv_cache"
