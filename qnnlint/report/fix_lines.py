"""What `--fix` did, as rows of plain text that every human-readable report shows."""

from qnnlint.schemas.fixes import FixCalibration, FixDifference, FixedPlacement, FixEntry, FixReport
from qnnlint.wording import count, listing, percent


def fix_lines(fixes: FixReport) -> list[tuple[str, str]]:
    """(label, text) rows. The text may hold a model's own names, so a renderer must escape it."""
    rows = []
    for fix in fixes["applied"]:
        measured = f"; {_error(fix['error'])}" if fix["safety"] == "unsafe" and fix["error"] else ""
        rows.append(("fixed" if fix["safety"] == "safe" else "fixed (unsafe)", _what(fix) + measured))
    if calibration := fixes["calibration"]:
        rows.append(("calibrated", _calibration(calibration)))
    rows += [("interface", f"{end['name']}: {end['before']} is now {end['after']}") for end in fixes["interface"]]
    rows += [("rolled back", f"{_what(fix)}: {fix['reason']}") for fix in fixes["rolled_back"]]
    rows += [("not applied", f"{_what(fix)}: needs --unsafe-fixes") for fix in fixes["withheld"]]
    if verified := fixes["verified"]:
        if verified["error"]:
            rows.append(("verified", f"against the original with {verified['engine']}: {_error(verified['error'])}"))
        if verified["target_error"]:
            rows.append(("verified", f"on the target against the original: {_error(verified['target_error'])}"))
        placements = {"before": fixes["before"], "after": fixes["after"]}
        rows += [(when, _placement(placement)) for when, placement in placements.items() if placement]
    written = listing(filter(None, (fixes["output"], fixes["output_data"])))
    unchanged = "" if fixes["applied"] else f", a copy of {fixes['original']}: no fix was applied"
    return [*rows, ("wrote", written + unchanged)]


def _what(fix: FixEntry) -> str:
    nodes = f" ({listing(fix['nodes'], most=2)})" if fix["nodes"] else ""
    return f"[{fix['rule']}] {fix['description']}{nodes}"


def _calibration(calibration: FixCalibration) -> str:
    sets = count(calibration["sets"], "set")
    if not calibration["generated"]:
        return f"on {sets} of values from --inputs"
    mixed = f" for {listing(calibration['generated'])}" if calibration["given"] else ""
    return f"on {sets} of random values{mixed}, which real data may exceed: give real data with --inputs"


def _error(error: FixDifference) -> str:
    if not error["max_error"]:
        return "identical results"
    differing = f", {percent(error['mismatched'])} of integers differ" if error["mismatched"] else ""
    return f"cosine {error['cosine']:.6f}, largest error {error['max_error']:.2g}{differing}"


def _placement(placement: FixedPlacement) -> str:
    if placement["session"] == "fails":
        return "the session fails"
    figures = (count(placement["cpu_nodes"], "node") + " on the CPU", count(placement["partitions"], "partition"))
    return f"{percent(placement['compute_share'])} of compute on the target, {', '.join(figures)}"
