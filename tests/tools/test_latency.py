"""The calibration of `--estimate`."""

import pytest

from qnnlint.runtime_check.estimate.calibration import calibration_for
from qnnlint.target.chips import find_chip
from tools.latency.architectures import CALIBRATION, HELD_OUT
from tools.latency.fit import fit
from tools.latency.published import timings_by_chip
from tools.latency.record import read_record


def test_the_fit_recovers_known_parameters_and_leaves_out_fallbacks(tmp_path):
    rates = {"float": 0.4, "8-bit": 0.6, "16-bit": 0.9}
    rows = ["model,precision,device,chipset,ms,npu_layers,total_layers"]
    for name, entry in read_record().items():
        ms = 0.25 + entry["cycles"] / 1e6 * sum(share * rates[kind] for kind, share in entry["mix"].items())
        start = f"{name.replace('/', ',')},Laptop,qualcomm-snapdragon-x-elite"
        rows += [f"{start},{ms},9,9", f"{start},{30 * ms},8,9"]
    (tmp_path / "times.csv").write_text("\n".join(rows))
    fitted = fit(timings_by_chip(tmp_path / "times.csv", CALIBRATION))["SC8380XP"]
    assert fitted.call_ms == pytest.approx(0.25, abs=0.001)
    assert fitted.ms_per_megacycle == pytest.approx(rates, abs=0.001)
    assert fitted.spread <= 1.01


def test_no_architecture_is_both_fitted_and_held_out():
    assert not {each.name for each in CALIBRATION} & {each.name for each in HELD_OUT}


# Qualcomm's times on the X Elite, from qualcomm/ai-hub-models (BSD-3-Clause).
@pytest.mark.parametrize(
    ("name", "published_ms"),
    [("resnet50/float", 2.093), ("resnet50/w8a8", 0.972), ("bert_base_uncased_hf/w8a16", 20.888)],
)
def test_the_shipped_range_holds_a_held_out_time(name, published_ms):
    parameters, entry = calibration_for(find_chip("x-elite")), read_record()[name]
    estimate = parameters.latency_ms(entry["cycles"], entry["mix"])
    assert (
        estimate / parameters.spread < published_ms < estimate * parameters.spread <= 3 * estimate / parameters.spread
    )
