"""A debugging option that must not ship."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="diagnostic-option",
        severity="error",
        evidence="measured",
        summary="a debugging option that must not ship",
        what=(
            "Finds the Saver backend (an error), the IR backend and the DLC dump (a warning), and profiling, optrace "
            "included (a note)."
        ),
        why=(
            "Under Saver every run succeeds and returns garbage. With the IR backend or the DLC dump the session is "
            "created and every run fails. Profiling collects and writes events on every run."
        ),
        remedy=(
            "Keep these options to a debugging build. If that is what you are linting, pass `--ignore "
            "diagnostic-option`."
        ),
        proof=(
            "Observed with onnxruntime-qnn 2.7.0: Saver returns values unrelated to the model, and a run after a DLC "
            "dump fails with code 1000. The cost of profiling on a device was not measured."
        ),
        causes={
            "recording-backend": "the graph is written down in place of being run",
            "profiling-on": "every run is profiled",
        },
        bad=(
            Example("Saver", PLAIN_MODEL, "--ep-option qnn_saver_path=QnnSaver.dll"),
            Example("A DLC dump", PLAIN_MODEL, "--ep-option dump_qnn_ir_dlc=1 --ep-option dump_qnn_ir_dlc_dir=dlc"),
        ),
        good=(Example("Profiling turned off", PLAIN_MODEL, "--ep-option profiling_level=off"),),
    ),
    flaws_about("diagnostic-option"),
)
