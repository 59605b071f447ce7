import pytest

from qnnlint.runtime_check.session_options import options_for
from qnnlint.target import make_target
from tests.helpers import GOOD, run_cli, save


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--timeout", "5"], "--timeout needs --runtime-check"),
        (["--runtime-check", "--timeout", "0"], "--timeout must be above 0"),
        (["--runtime-check", "--timeout", "nan"], "--timeout must be above 0"),
        (["--runtime-check", "--runs", "0", "--latency-budget", "5"], "at least one timed run"),
        (["--runtime-check", "--save-profile", "out"], "needs --profile"),
        (["--runtime-check", "--remote=-V"], "[user@]host"),
        (["--runtime-check", "--remote", "127.0.0.1", "--remote-python", "python; true"], "plain path"),
        (["--runtime-check", "--soc", "60", "--soc", "69", "--save-context", "ctx.onnx"], "give a folder"),
    ],
)
def test_nonsense_is_a_usage_error(workdir, flags, complaint):
    run = run_cli(save(GOOD), *flags)
    assert run.code == 2
    assert complaint in run.err


@pytest.mark.parametrize(
    ("given", "passed"),
    [({}, "60"), ({"soc_model": "SM8650"}, "57"), ({"htp_arch": "79"}, "69"), ({"soc_model": "60,69"}, "60,69")],
)
def test_the_simulator_always_gets_a_number(given, passed):
    assert options_for(make_target(ep_options=given), simulator=True, compiled=False).provider["soc_model"] == passed
