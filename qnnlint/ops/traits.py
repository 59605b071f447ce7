"""Groups of ops that treat values alike."""

# The output holds the first input's elements, rearranged or selected.
MOVES = frozenset(
    {
        "CenterCropPad",
        "Compress",
        "DepthToSpace",
        "Dropout",
        "Expand",
        "Flatten",
        "Gather",
        "GatherElements",
        "GatherND",
        "Identity",
        "Reshape",
        "ReverseSequence",
        "Slice",
        "SpaceToDepth",
        "Split",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    }
)
COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
WEIGHTED_SUMS = frozenset({"Conv", "ConvTranspose", "FusedMatMul", "Gemm", "MatMul"})
