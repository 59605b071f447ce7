"""A decoder whose fixed sizes stop it from generating."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.attention import GQA, cache_pairs, rotary_rows, size_at
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decoders import is_from_genai, route
from qnnlint.wording import count

_GROWING = """
model (float[1,2,1,8] key, float[1,2,past,8] past_key) => (float[1,2,total,8] present_key) {
    present_key = Concat<axis = 2>(past_key, key)
}"""
_IN_PLACE = """
model (float[1,2,1,8] key, float[1,2,128,8] past_key) => (float[1,2,128,8] present_key)
<int64[1] start = {1}, int64[1] end = {128}, int64[1] axis = {2}> {
    kept = Slice(past_key, start, end, axis)
    present_key = Concat<axis = 2>(kept, key)
}"""

INFO = RuleInfo(
    id="unusable-cache",
    severity="error",
    evidence="measured",
    summary="a decoder whose fixed sizes stop it from generating",
    what="Finds a `present` output that is longer than the `past` input of fixed length that it must be fed to, a "
    "model from GenAI's builder whose prompt length is fixed, and a cache that is too short for one run "
    "or too long for the rotary tables.",
    why="Such a model may run once, so a lint of one step and a first test both pass. `--fix --dim` makes "
    "the first two out of an exported decoder: it takes 128 slots and returns 129, or takes one length where "
    "GenAI gives it two.",
    remedy="Export with a cache of fixed length that is written in place. For GenAI, let Olive's `StaticLLM` pass "
    "make a prefill and a decode stage. If the application trims the cache itself, ignore `growing-cache`.",
    proof="Such models were run by onnxruntime 1.32, the HTP simulator and onnxruntime-genai 0.18.0.",
    causes={
        "growing-cache": "a present is longer than the past that it must be fed to",
        "fixed-genai-decoder": "a whole decoder for GenAI has a fixed number of tokens",
        "prefill-beyond-cache": "one run takes more tokens than the cache holds",
        "rotary-below-cache": "the rotary tables are shorter than the cache",
    },
    bad=(Example("A growing cache with its length fixed", _GROWING, "--dim past=128"),),
    good=(Example("A cache that keeps its length", _IN_PLACE),),
    since="0.2.0",
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    graph = ctx.graph
    pairs = cache_pairs(graph)
    growing = [
        (past, present)
        for past, present in pairs
        if past.static_shape and present.rank == past.rank and (present.size or 0) > (past.size or 0) > 0
    ]
    if growing:
        past, present = growing[0]
        yield Diagnostic(
            f"the cache comes in as {past.describe()} and goes out as {present.describe()}, so a second step fails",
            route(graph),
            tensors=[tensor for pair in growing for tensor in pair],
            key="growing",
            whole_model=True,
            severity="warning",
            cause="growing-cache",
        )
    inputs = {tensor.name: tensor for tensor in graph.inputs} if pairs and is_from_genai(graph) else {}
    tokens = size_at(inputs.get("input_ids"), 1, 2)
    if tokens is not None and "attention_mask" in inputs and any(each.name == "logits" for each in graph.outputs):
        yield Diagnostic(
            f"the decoder takes exactly {count(tokens, 'token')}, but GenAI gives it a prompt and then one at a time",
            route(graph),
            tensors=[inputs["input_ids"]],
            key="genai",
            whole_model=True,
            severity="warning",
            cause="fixed-genai-decoder",
        )
    for node in graph.nodes_of(GQA):
        rows, slots = rotary_rows(node), size_at(node.input(3), 2, 4)
        tokens, kept = size_at(node.input(0), 1, 3), size_at(node.output(1), 2, 4)
        if tokens is not None and kept is not None and kept < tokens:
            yield Diagnostic(
                f"attention takes {tokens:,} tokens into a cache of {kept:,}, so the run fails or loses tokens",
                "make the cache as long as the longest text",
                [node],
                key="prefill",
                severity="error",
                cause="prefill-beyond-cache",
            )
        if rows is not None and slots is not None and rows < slots:
            yield Diagnostic(
                f"the rotary tables have {rows:,} rows for a cache of {slots:,}, so a longer text fails",
                f"give cos_cache and sin_cache {slots} rows",
                [node],
                key="rotary",
                severity="warning",
                cause="rotary-below-cache",
            )


RULE = Rule(INFO, check)
