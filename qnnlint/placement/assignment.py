"""The runtime's rounds with the provider: a first look, a second after the layout rewrite, then function bodies."""

from collections.abc import Callable
from functools import cached_property

from qnnlint.model.graph import Graph, Node
from qnnlint.model.inference.refine import Refiner
from qnnlint.ort.kernels import has_kernel
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE, NHWC_DOMAIN, to_channels_last
from qnnlint.ort.simplify.older import lacks_checks
from qnnlint.ort.verdict import IO_OFFLOAD, LONE_QDQ, Refusal
from qnnlint.placement.partitions import form_partitions, is_lone_qdq
from qnnlint.placement.startup import Startup
from qnnlint.qnn.finalise import depends_on_layout
from qnnlint.qnn.grouping import group
from qnnlint.qnn.grouping.qdq import single
from qnnlint.qnn.judge import judge
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.shared_tensors import settle_shared_tensors
from qnnlint.qnn.unit import Unit

_OLDEST_OPSET = 7  # the layout rewrite knows no older one, and without it the provider is not asked
_MOST_EXPANSIONS = 8
_CHANGES_TYPE_OR_RANK = ("Cast", "CastLike", "ArgMax", "ArgMin", "Unsqueeze")
_PARTED = "its input's DequantizeLinear has no zero point, so the runtime cannot quantise the Transpose that it adds"

_TOO_OLD = Refusal(
    "opset",
    f"the runtime offers the provider nothing of a model older than opset {_OLDEST_OPSET}",
    "convert the model to a current opset with onnx.version_converter",
)
_LONE_QDQ = Refusal(
    LONE_QDQ,
    "the provider does not make a partition of a single QuantizeLinear or DequantizeLinear",
    "move the neighbouring op to the target, and this node goes with it",
)
_SHAPELESS = Refusal(
    "undeclared-shape",
    "the runtime infers no shape for GroupNormalization's result, which the provider finds too late to fall back",
    "declare the result's shape in the model, as onnx.shape_inference.infer_shapes does",
    effect="fails",
)
_UNCOVERED = Refusal(
    "undeclared-shape",
    "the change to channels-last removes the Transpose before it, and with it the only known shape of its input",
    "declare the shape of that Transpose's input in the model",
)


def _is_claimed_without_shape(unit: Unit) -> bool:
    if unit.op_type != "GroupNormalization" or (result := unit.output()) is None:
        return False
    return result.tensor.static_shape is None and all(tensor.static_shape for tensor in unit.node.reads())


def _lacks_zero_point(unit: Unit) -> bool:
    data = unit.input(0)
    return data is not None and data.quant is not None and data.quant.zero_point is None


class Assignment:
    """The units of the graph that finally runs, their verdicts and their partitions."""

    def __init__(self, graph: Graph, editor: Editor, profile: Profile, startup: Startup) -> None:
        self._graph = graph
        self._editor = editor
        self._profile = profile
        self._before_layout: dict[Unit, Unit] = {}
        self._first_verdicts: dict[Unit, Refusal] = {}
        self._rewritten: Graph | None = None
        self._expanded = False
        self._tangle: Refusal | None = None
        self.units: list[Unit] = []
        self.refusals: dict[Unit, Refusal] = {}
        self.partitions: list[list[Unit]] = []
        self.cancelled: list[Unit] = []  # the Transposes that were taken, and that the layout rewrite moved or removed
        if startup.decides:
            self._decide(lambda node: startup.verdict(node, graph))
        elif 0 < graph.info.opsets.get("", 0) < _OLDEST_OPSET and any(not node.domain for node in graph.nodes):
            self._decide(lambda node: _TOO_OLD)
        else:
            self._negotiate()

    def as_written(self, unit: Unit) -> Unit:
        """The unit as it was before the layout rewrite, unless that made it."""
        return self._before_layout.get(unit, unit)

    @cached_property
    def final_graph(self) -> Graph:
        """The nodes that really run."""
        graph = self._rewritten or self._graph
        if not self._expanded:
            return graph
        nodes = [node for unit in self.units for node in unit.nodes]
        return Graph(nodes, graph.inputs, graph.outputs, graph.initializers, graph.info)

    def _decide(self, verdict: Callable[[Node], Refusal | None]) -> None:
        """No op is checked. Whatever is taken is a partition of its own."""
        self.units = [single(self._graph, node) for node in self._graph.nodes]
        self.refusals = {unit: why for unit in self.units if (why := verdict(unit.node)) is not None}
        self.partitions = [[unit] for unit in self.units if not self._on_cpu(unit)]

    def _negotiate(self) -> None:
        self.units, self.refusals = group(self._graph, self._profile)
        self.refusals.update((unit, _SHAPELESS) for unit in self.refusals if _is_claimed_without_shape(unit))
        self._first_verdicts = dict(self.refusals)
        disputed = self._settle_neighbours(self._graph)
        self.partitions = self._partition(self.units, [])
        if self.partitions and (disputed or self._layout_matters()):
            self._rewrite_layout()
        for _ in range(_MOST_EXPANSIONS):
            if not self._expand_functions():
                break

    def _settle_neighbours(self, graph: Graph) -> bool:
        """Verdicts that depend on what the provider has checked before. True if two units dispute a tensor."""
        disputed = settle_shared_tensors(self.units, self.refusals, self._profile)
        self._settle_control_flow(self.units, self.refusals, graph)
        return disputed

    def _settle_control_flow(self, units: list[Unit], refusals: dict[Unit, Refusal], graph: Graph) -> None:
        if any(unit.node.subgraphs for unit in units):
            from qnnlint.qnn.control_flow import settle_control_flow

            settle_control_flow(units, refusals, graph, self._profile)

    def _layout_matters(self) -> bool:
        """Moved Transposes change nothing unless they meet a fallback or another type, or spoil a partition."""
        if any(why.effect == "cpu" and why.cause != IO_OFFLOAD for why in self.refusals.values()):
            return True
        if self._graph.nodes_of(*LAYOUT_SENSITIVE) and self._graph.nodes_of(*_CHANGES_TYPE_OR_RANK):
            return True
        if any(_lacks_zero_point(unit) for unit in self.units if unit.op_type in LAYOUT_SENSITIVE):
            return True
        if lacks_checks(self._profile.onnxruntime) and self._graph.nodes_of("Transpose"):
            return True  # it moves them into the midst of fusions and QDQ groups
        return depends_on_layout(self._graph, self.units, self.refusals, self._profile)

    def _on_cpu(self, unit: Unit) -> bool:
        refusal = self.refusals.get(unit)
        return refusal is not None and refusal.effect == "cpu"

    def _partition(
        self, units: list[Unit], settled: list[list[Unit]], new: list[Unit] | None = None
    ) -> list[list[Unit]]:
        taken = {unit for unit in (units if new is None else new) if not self._on_cpu(unit)}
        partitions = form_partitions(units, taken, settled)
        if partitions is None:
            from qnnlint.qnn.control_flow import TANGLED

            self._tangle = TANGLED
            owners = [unit for unit in units if unit.node.captures]
            self.refusals.update(dict.fromkeys([*owners, *(unit for unit in units if unit in taken)], TANGLED))
            return []
        self.refusals.update((partition[0], _LONE_QDQ) for partition in partitions if is_lone_qdq(partition))
        return [partition for partition in partitions if not is_lone_qdq(partition)]

    def _rewrite_layout(self) -> None:
        editor = self._editor
        taken = {node for partition in self.partitions for unit in partition for node in unit.nodes}
        claimed = {node for node in editor.unordered() if editor.source(node) in taken}
        keeps_claims = lacks_checks(editor.onnxruntime)
        to_channels_last(editor, claimed)
        transposes = [unit for partition in self.partitions for unit in partition if unit.op_type == "Transpose"]
        first_units: dict[Node | None, Unit] = {unit.node: unit for unit in self.units}

        def judge_again(unit: Unit, profile: Profile) -> Refusal | None:
            """Op checks describe the model as written, so their first verdict already covers the NHWC form."""
            first = first_units.get(editor.source(unit.node))
            if unit.node.domain == NHWC_DOMAIN and (data := unit.input(0)) and data.tensor.static_shape is None:
                return _UNCOVERED
            if unit.node.domain == NHWC_DOMAIN and first is not None and first.is_qdq_group and not unit.is_qdq_group:
                return judge(single(self._graph, first.node, _PARTED), profile)
            if unit.node.domain == NHWC_DOMAIN:
                return None if first is None else self._first_verdicts.get(first)
            if first is not None and not first.fusion and editor.is_as_it_was(unit.nodes, first.nodes):
                return self._first_verdicts.get(first)
            return judge(unit, profile)

        graph = self._rewritten = editor.freeze(share=False)
        self.units, self.refusals = group(graph, self._profile, judge=judge_again, after_layout=True)
        self._settle_neighbours(graph)
        self.partitions = self._partition(self.units, [])
        for unit in self.units:
            first = first_units.get(editor.source(unit.node))
            if first is not None and (first.fusion, len(first.nodes)) == (unit.fusion, len(unit.nodes)):
                self._before_layout[unit] = first
            why = self.refusals.get(unit)
            if unit.node.domain == NHWC_DOMAIN and why is not None and why.effect == "cpu":
                self.refusals[unit] = why._replace(effect="fails")  # the CPU has no kernels for this layout
                self.partitions.append([unit])
            elif keeps_claims and why is not None and why.effect == "cpu" and unit.node in claimed:
                reason = f"{why.reason} (found only after Transposes have moved, when this runtime cannot fall back)"
                self.refusals[unit] = why._replace(reason=reason, effect="fails")
                self.partitions.append([unit])
        kept = set(self._before_layout.values())
        self.cancelled = [unit for unit in transposes if unit not in kept]

    def _expand_functions(self) -> bool:
        """Ops that neither side runs give way to their function bodies, which are offered to the provider."""
        onnxruntime = self._profile.onnxruntime
        calls = [unit for unit in self.refusals if self._on_cpu(unit) and not has_kernel(unit.node, onnxruntime)]
        if not calls:
            return False
        from qnnlint.ort.simplify.functions import expand

        refiner = Refiner(self._graph.info)
        bodies = {unit: body for unit in calls if (body := expand(unit.node, refiner)) is not None}
        if not bodies:
            return False
        self._expanded = True
        new = self._replace_calls(bodies)
        for unit in [unit for unit in calls if unit not in bodies and self.refusals[unit] is self._tangle]:
            del self.refusals[unit]  # the CPU could not take it, so it is offered again
            new.append(unit)
        placed = {unit for partition in self.partitions for unit in partition}
        self.partitions += self._partition([unit for unit in self.units if unit not in placed], self.partitions, new)
        return True

    def _replace_calls(self, bodies: dict[Unit, list[Node]]) -> list[Unit]:
        """Returns the units that the bodies make."""
        outer = self._rewritten or self._graph
        callers = {node: call for call, body in bodies.items() for node in body}
        results = [tensor for call in bodies for tensor in call.node.writes()]
        graph = Graph(callers, outer.inputs, results, (), outer.info)
        new, refusals = group(graph, self._profile)
        self._settle_control_flow(new, refusals, graph)
        members: dict[Unit, list[Unit]] = {call: [] for call in bodies}
        for unit in new:
            call = callers[unit.node]
            members[call].append(unit)
            if (own := refusals.get(unit)) is not None:
                # The user's remedy lies with the op that they wrote, not with a part of its body.
                self.refusals[unit] = self.refusals[call] if own.effect == "cpu" else own
        for call, body in members.items():
            why = self.refusals.pop(call)
            place = call.nodes.index(call.node)
            around = [single(outer, node) for node in call.nodes if node is not call.node]
            self.refusals.update(dict.fromkeys(around, why))
            members[call] = [*around[:place], *body, *around[place:]]
        self.units = [member for unit in self.units for member in members.get(unit, (unit,))]
        return new
