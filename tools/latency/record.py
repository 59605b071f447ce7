"""The record of the compiler's cycles for each architecture, from which the fit and the score are repeated."""

import json
import tempfile
from pathlib import Path
from typing import Any

from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.model.load import load_graph
from qnnlint.placement.placement import Placement
from qnnlint.placement.predict import place
from qnnlint.runtime_check.estimate.calibration import precision_mix
from qnnlint.runtime_check.estimate.compilation import compile_model
from qnnlint.runtime_check.estimate.stand_in import MODE, USUAL_STAND_IN
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import make_target
from tools.latency.architectures import CALIBRATION, HELD_OUT

RECORD = Path(__file__).with_name("cycles.json")
_TARGET = make_target(soc=USUAL_STAND_IN.number, ep_options={MODE: "3"})  # the mode of Qualcomm's timings
_PATIENT = RuntimeSettings(timeout=3600)


def read_record() -> dict[str, dict[str, Any]]:
    """By `architecture/precision`."""
    return json.loads(RECORD.read_text())["models"] if RECORD.exists() else {}


def write_record(models: dict[str, dict[str, Any]]) -> None:
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(models.items()))
    RECORD.write_text(f'{{"version": 1, "models": {{\n{lines}\n}}}}\n')


def measure_missing(folder: Path) -> None:
    """Compile each model that the record lacks. Delete the record to measure another release."""
    models = read_record()
    for architecture in (*CALIBRATION, *HELD_OUT):
        for name in (f"{architecture.name}/{precision}" for precision in architecture.precisions):
            if name not in models:
                models[name] = _measure(folder / f"{name}.onnx")
                write_record(models)
                print(name, models[name], flush=True)


def _measure(path: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        if _falls_back(place(load_graph(path), _TARGET)):  # as the quantiser's signed LayerNorm scales do
            fix_file(path, path := Path(scratch, path.name), _TARGET, Settings(select=("unsupported-op",)))
        placement = place(load_graph(path), _TARGET)
        if _falls_back(placement):
            raise SystemExit(f"{path} does not run wholly on the NPU, as the published model did")
        compilation = compile_model(path, _TARGET, _PATIENT)
    mix = {precision: round(share, 3) for precision, share in precision_mix(placement).items() if round(share, 3)}
    return {"cycles": compilation.cycles, "mix": mix, "release": compilation.release}


def _falls_back(placement: Placement) -> bool:
    return len(placement.partitions) != 1 or any(not node.is_qdq for node in placement.cpu_nodes)
