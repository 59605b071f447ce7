"""What `--fix` did, as rows of plain text that every human-readable report shows."""

from collections.abc import Iterator

from qnnlint.report.accuracy_lines import cosine_text, output_line
from qnnlint.schemas.fixes import (
    FixCalibration,
    FixDifference,
    FixedPlacement,
    FixEntry,
    FixReport,
    FixVerification,
    RaisedPrecision,
    TensorOverride,
)
from qnnlint.wording import count, listing, percent


def fix_lines(fixes: FixReport, most_outputs: int = 8) -> list[tuple[str, str]]:
    """(label, text) rows. The text may hold a model's own names, so a renderer must escape it."""
    rows = []
    for fix in fixes["applied"]:
        measured = f"; {difference_text(fix['error'])}" if fix["safety"] == "unsafe" and fix["error"] else ""
        rows.append(("fixed" if fix["safety"] == "safe" else "fixed (unsafe)", _what(fix) + measured))
    if calibration := fixes["calibration"]:
        rows.append(("calibrated", _calibration(calibration)))
    if precision := fixes["precision"]:
        rows += _precision(precision)
    rows += [("interface", f"{end['name']}: {end['before']} is now {end['after']}") for end in fixes["interface"]]
    rows += [("rolled back", f"{_what(fix)}: {fix['reason']}") for fix in fixes["rolled_back"]]
    rows += [("not applied", f"{_what(fix)}: needs --unsafe-fixes") for fix in fixes["withheld"]]
    if verified := fixes["verified"]:
        rows += _verification(verified, most_outputs)
        placements = {"before": fixes["before"], "after": fixes["after"]}
        rows += [(when, _placement(placement)) for when, placement in placements.items() if placement]
    written = listing(filter(None, (fixes["output"], fixes["output_data"])))
    unchanged = "" if fixes["applied"] else f", a copy of {fixes['original']}: no fix was applied"
    return [*rows, ("wrote", written + unchanged)]


def _precision(raised: RaisedPrecision) -> Iterator[tuple[str, str]]:
    before, after, wanted = raised["cosine_before"], raised["cosine"], f"--min-cosine {raised['min_cosine']}"
    text = f"{wanted} is out of reach: {raised['obstacle']}" if raised["obstacle"] else f"{wanted} is reached"
    if before is not None and after is not None:
        worst = f"the worst of {count(raised['samples'], 'sample')}"
        text += f"; {worst} went from cosine {cosine_text(before)} to {cosine_text(after)}"
    yield "accuracy", text
    narrow = f"{raised['layers_at_8_bits']:,} of {count(raised['layers'], 'layer')}"
    yield "at 8 bits", f"{narrow}, with {percent(raised['compute_at_8_bits'])} of the compute"
    arguments = [f"init_overrides={_as_python(raised['overrides'])}"] if raised["overrides"] else []
    arguments += [f"nodes_to_exclude={raised['float_nodes']!r}"] if raised["float_nodes"] else []
    if arguments:
        yield "overrides", f"for get_qnn_qdq_config(): {', '.join(arguments)}"


def _as_python(overrides: dict[str, TensorOverride]) -> str:
    """Tensors with the same settings share one comprehension. It needs `QuantType`, and numpy as `np`."""
    forms = {"quant_type": "QuantType.{}", "rmin": "np.float32({:.7g})", "rmax": "np.float32({:.7g})"}
    names: dict[str, list[str]] = {}
    for name, override in overrides.items():
        settings = (f"{key!r}: {forms.get(key, '{}').format(value)}" for key, value in override.items())
        names.setdefault(", ".join(settings), []).append(name)
    return " | ".join(f"{{name: [{{{settings}}}] for name in {each!r}}}" for settings, each in names.items())


def _verification(verified: FixVerification, most_outputs: int) -> Iterator[tuple[str, str]]:
    """A model that was quantised is called verified only once the target has run it well."""
    target = verified["target"]
    if verified["error"]:
        label = "compared" if target else "verified"
        yield label, f"against the original with {verified['engine']}: {difference_text(verified['error'])}"
    if target is None:
        if verified["target_error"]:
            yield "verified", f"on the target against the original: {difference_text(verified['target_error'])}"
    elif target["unchecked"]:
        yield "unchecked", f"the target's numbers: {target['unchecked']}"
    else:
        where = f"on the {target['device'] or 'target'}"
        if target["fault"]:
            yield "wrong", f"{where}: {target['fault']}"
        if target["loss"]:
            yield "lossy", f"even on the CPU: {target['loss']}; --reference with the float model names the layers"
        for output in target["outputs"][:most_outputs]:
            label = "measured" if target["fault"] or target["loss"] or output["fault"] else "verified"
            yield label, f"{where}, {count(target['samples'], 'sample')}: {output_line(output, target['samples'])}"


def _what(fix: FixEntry) -> str:
    nodes = f" ({listing(fix['nodes'], most=2)})" if fix["nodes"] else ""
    return f"[{fix['rule']}] {fix['description']}{nodes}"


def _calibration(calibration: FixCalibration) -> str:
    sets = count(calibration["sets"], "set")
    if not calibration["generated"]:
        return f"on {sets} of values from --inputs"
    mixed = f" for {listing(calibration['generated'])}" if calibration["given"] else ""
    return f"on {sets} of random values{mixed}, which real data may exceed: give real data with --inputs"


def difference_text(error: FixDifference) -> str:
    if not error["max_error"]:
        return "identical results"
    differing = f", {percent(error['mismatched'])} of integers differ" if error["mismatched"] else ""
    return f"cosine {error['cosine']:.6f}, largest error {error['max_error']:.2g}{differing}"


def _placement(placement: FixedPlacement) -> str:
    if placement["session"] == "fails":
        return "the session fails"
    if placement["first_run_fails"]:
        return "the first run fails"
    figures = (count(placement["cpu_nodes"], "node") + " on the CPU", count(placement["partitions"], "partition"))
    return f"{percent(placement['compute_share'])} of compute on the target, {', '.join(figures)}"
