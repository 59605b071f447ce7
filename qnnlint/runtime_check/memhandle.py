"""What came of binding a session's inputs and outputs to the provider's shared memory."""

from __future__ import annotations

from qnnlint.runtime_check.far_side.worker import BOUND_OUTPUTS
from qnnlint.runtime_check.native_log import tidy
from qnnlint.runtime_check.numbers import Judge, compare
from qnnlint.runtime_check.observations import Memhandle
from qnnlint.runtime_check.running import Run, Runner, timings_of
from qnnlint.runtime_check.session_options import CONTEXT_ENABLE
from qnnlint.target import Target
from qnnlint.wording import listing


def memhandle_of(runner: Runner, run: Run, target: Target, judge: Judge) -> Memhandle:
    """Times count only if the bound run gave the outputs of the ordinary one."""
    facts = run.facts
    bound = tuple(facts.get("bound", ()))
    if "bound_failure" in facts:
        return Memhandle(bound, reason=tidy(facts["bound_failure"]))
    if "bound_times" not in facts:
        return Memhandle(bound, reason="the run stopped" if bound else _why_not_bound(run, target))
    outputs = runner.saved_arrays(run, BOUND_OUTPUTS, facts["bound_outputs"])
    compared = (compare(name, run.outputs[name], got) for name, got in outputs.items() if not judge.is_random(name))
    if wrong := [each.name for each in compared if judge.fault(each)]:
        return Memhandle(bound, reason=f"with them bound, {listing(wrong)} came out differently")
    return Memhandle(bound, timings_of(facts["bound_times"]))


def _why_not_bound(run: Run, target: Target) -> str:
    if run.facts.get("device") == "simulator":
        return "the simulator has no shared allocator"
    if target.session_flag(CONTEXT_ENABLE):
        return f"a session with {CONTEXT_ENABLE}=1 has no shared allocator"
    return str(run.facts.get("not_bound", "the session did not run"))
