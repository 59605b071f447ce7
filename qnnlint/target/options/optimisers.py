"""Which of ONNX Runtime's optimisers a session turns off."""

from collections.abc import Iterator

from qnnlint.target.options.attributes import LEVEL, given_as, session_attributes
from qnnlint.target.options.flaw import Flaw
from qnnlint.target.target import Target
from qnnlint.wording import did_you_mean

DISABLE_KEY = "optimization.disable_specified_optimizers"
_ALL_RULES = "Level1_RuleBasedTransformer"
_RULES = """
    EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
    CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
    GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion
"""
_TRANSFORMERS = """
    DoubleQDQPairsRemover ConstantSharing CommonSubexpressionElimination ConstantFolding MatMulAddFusion ReshapeFusion
    FreeDimensionOverrideTransformer SliceConcatToSpaceToDepthFusion GeluFusionL1 LayerNormFusionL1
    QDQPropagationTransformer WeightBiasQuantization EnsureUniqueDQForNodeUnit WhereDummyDq TransposeOptimizer
"""
# These run after the provider has chosen its nodes, and so change nothing on the target.
_LATER = """
    Level2_RuleBasedTransformer ClipQuantRewrite ReluQuantRewrite TransposeOptimizer_CPUExecutionProvider
    QDQS8ToU8Transformer QDQSelectorActionTransformer GemmActivationFusion MatMulIntegerToFloatFusion
    DynamicQuantizeMatMulFusion ConvActivationFusion GeluFusionL2 LayerNormFusionL2 SimplifiedLayerNormFusion
    AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion GatherToSliceFusion MatmulTransposeFusion
    BiasGeluFusion GroupQueryAttentionFusion SkipLayerNormFusion BiasSkipLayerNormFusion FastGeluFusion QuickGeluFusion
    SwiGluFusion BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion MatMulActivationFusion MatMulNBitsFusion
    GroupQueryAttentionPreNormFusion QDQFinalCleanupTransformer NchwcTransformer NhwcTransformer
    ConvAddActivationFusion FuseFp16InitializerToFp32NodeTransformer GeluApproximation DQMatMulNBitsFusion
"""
BASIC = frozenset({_ALL_RULES, *_RULES.split(), *_TRANSFORMERS.split()})
_KNOWN = sorted({*BASIC, *_LATER.split()})
# The runtime's source calls these classes by other names than the option takes.
_CLASS_NAMES = {
    "GeluFusion": "GeluFusionL1;GeluFusionL2",
    "LayerNormFusion": "LayerNormFusionL1;LayerNormFusionL2",
    "PadFusion": "Pad_Fusion",
    "MatmulBNFusion": "MatMul_BatchNormalization_Fusion",
    "ClipQuantFusion": "ClipQuantRewrite",
    "ReluQuantFusion": "ReluQuantRewrite",
}


def _named(target: Target) -> list[str]:
    return [name for name in target.session_options.get(DISABLE_KEY, "").split(";") if name]


def _is_level_zero(target: Target) -> bool:
    return session_attributes(target.session_options).get(LEVEL) == 0


def disabled_optimisers(target: Target) -> frozenset[str]:
    """Those of the basic level that do not run. Only they come before the provider's choice."""
    named = _named(target)
    return BASIC if _is_level_zero(target) else BASIC & {*named, *(_RULES.split() if _ALL_RULES in named else ())}


def disabling_option(target: Target) -> str:
    """The option that turns optimisers off, as `KEY=VALUE`."""
    return given_as(target, LEVEL) if _is_level_zero(target) else f"{DISABLE_KEY}={target.session_options[DISABLE_KEY]}"


def review(target: Target) -> Iterator[Flaw]:
    for name in [name for name in _named(target) if name not in _KNOWN][:1]:
        parts = name.replace(",", " ").split()
        message = f"{DISABLE_KEY} ignores '{name}', which is the name of no optimiser"
        if parts != [name]:
            remedy = (
                f"separate the names with semicolons and no spaces, whatever the documentation says: {';'.join(parts)}"
            )
        elif name in _CLASS_NAMES:
            remedy = f"write {_CLASS_NAMES[name]} in its place"
        elif guess := did_you_mean(name, _KNOWN, cutoff=0.85):
            message, remedy = message + guess, "correct the name; the runtime matches it exactly, letter case included"
        else:  # another build may have it
            message = f"{DISABLE_KEY} names '{name}', an optimiser that qnnlint does not know"
            remedy = "check it against the names in the session's verbose log; the runtime ignores any other"
            yield Flaw("ignored-option", "advice", DISABLE_KEY, message, remedy, cause="invalid-value")
            continue
        yield Flaw("ignored-option", "defeated", DISABLE_KEY, message, remedy, cause="invalid-value")
