"""Reductions, ArgMax, TopK and CumSum."""

from tools.differential.case import Case, generates


@generates("ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", weight=1.5)
@generates("ReduceL1", "ReduceLogSum", "ReduceProd", "ReduceSumSquare", weight=0.4)
def reduce(case: Case) -> None:
    shape = case.shape()
    axes = case.axes(len(shape)) if case.chance(0.8) else None
    x = case.activation(case.dtype(), shape)
    keepdims = case.maybe(0, 0, 1)
    if case.opset < (13 if case.op_type == "ReduceSum" else 18):
        case.finish([x], axes=axes or None, keepdims=keepdims)
        return
    if case.chance(0.08):
        axes = []
    operand = None if axes is None else case.parameter(axes)
    case.finish([x, operand], keepdims=keepdims, noop_with_empty_axes=case.maybe(0, 1))


@generates("ArgMax", "ArgMin", weight=1.5)
def arg_extreme(case: Case) -> None:
    shape = case.shape(1)
    last = case.maybe(0, 0, 1) if case.opset >= 12 else None
    x = case.activation(case.dtype(), shape)
    case.finish([x], axis=case.maybe(case.axis(len(shape))), keepdims=case.maybe(0, 0, 1), select_last_index=last)


@generates("TopK", weight=2)
def top_k(case: Case) -> None:
    shape = case.shape(1)
    axis = case.maybe(case.axis(len(shape)))
    size = shape[-1 if axis is None else axis]
    k = case.parameter([case.rng.randint(min(1, size), size)])
    x = case.activation(case.dtype(), shape)
    case.finish([x, k], outputs=2, axis=axis, largest=case.maybe(0, 1), sorted=case.maybe(0, 1))


@generates("CumSum", weight=1.5)
def cumulative_sum(case: Case) -> None:
    shape = case.shape(1)
    axis = case.axis(len(shape))
    operand = case.parameter([axis] if case.chance(0.2) else axis, case.pick("int32", "int64"))
    x = case.activation(case.dtype(), shape)
    case.finish([x, operand], exclusive=case.maybe(0, 0, 1), reverse=case.maybe(0, 0, 1))
