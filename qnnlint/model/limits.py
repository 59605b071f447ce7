"""Bounds on the work that a file can cause. All lie far above any real model."""

MAX_NODES = 500_000  # after local functions are inlined
MAX_ENTRIES = 2_500_000  # nodes, tensors, declared shapes and the like, together
MAX_NESTING = 24  # subgraphs within subgraphs
MAX_CALL_DEPTH = 64  # functions that call functions
MAX_RANK = 64
MAX_VALUE_ELEMENTS = 1 << 20  # the largest constant that is read whole or computed
MAX_KEPT_BYTES = 32 << 20  # all the large constants that are held in memory at once
MAX_FOLDED_BYTES = 64 << 20  # all the constants that are computed for one model
MAX_TEXT_BYTES = 64 << 20  # text formats must be parsed whole
MAX_STRUCTURE_BYTES = 512 << 20  # a binary model, less its weights
MAX_TEXT_NESTING = 128  # brackets within brackets
MAX_PIPED_BYTES = 2 << 30  # protobuf allows no more
