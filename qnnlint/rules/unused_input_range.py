"""A stated range that applies to nothing, so that the rules about numbers assume unit size after all."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import did_you_mean, listing

_MODEL = "g (float[1,8] pixels) => (float[1,8] y) { y = Relu(pixels) }"

INFO = RuleInfo(
    id="unused-input-range",
    severity="note",
    evidence="source",
    summary="a range is stated for an input that the model does not have",
    what="Finds names in `--input-range` or `input-ranges` that match no input. It is silent when every input has a "
    "range, since one configuration may serve several models.",
    why="The input that was meant is then taken to be of unit size, and an overflow goes unreported.",
    remedy="Correct the name, or move the range into an override for the models that have that input.",
    proof="It concerns qnnlint's own settings, not the runtime.",
    bad=(Example("A slip in the name", _MODEL, "--input-range pixel=0:255"),),
    good=(
        Example("The right name", _MODEL, "--input-range pixels=0:255"),
        Example("A further range for another model", _MODEL, "--input-range pixels=0:255 --input-range audio=0:9"),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    stated = ctx.settings.input_ranges
    names = dict.fromkeys(tensor.name for tensor in ctx.graph.inputs)
    without = [name for name in names if name not in stated]
    for name in stated if without else ():
        if name != "*" and name not in names:
            yield Diagnostic(
                f"a range is stated for '{name}', which is no input of this model{did_you_mean(name, without)}",
                f"give it for {listing(without, last='or')}",
                key=name,
            )


RULE = Rule(INFO, check)
