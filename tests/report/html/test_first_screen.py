"""What the page says before anything is clicked."""

from pathlib import Path

import pytest

from qnnlint.report import phrases
from qnnlint.rules import run_failure
from tests.helpers import GOOD, ISLAND, lint_text, run_cli, save
from tests.report.html.models import TROUBLED, layered
from tests.report.html.reading import is_in_sight, scrolls_sideways

WORDS = {0: "Passed", 1: "Failed", 2: "Incomplete"}


def assert_status(page, code, reason):
    assert (page.run.code, page.inner_text("#status")) == (code, WORDS[code])
    assert reason in page.inner_text("#reason")
    assert page.inner_text("#exit-code") == f"Exit code {code}."
    assert page.title().startswith(WORDS[code])


@pytest.mark.parametrize(
    ("model", "flags", "code", "reason"),
    [
        (GOOD, [], 0, "Numbers not run (add --runtime-check)"),
        (ISLAND, [], 1, "1 warning at or above --fail-on=warning"),
        (ISLAND, ["--fail-on=error"], 0, "--fail-on=error lets 1 warning through"),
        (ISLAND, ["absent.onnx"], 2, "absent.onnx could not be fully checked. 1 warning"),
    ],
    ids=["clean", "warning", "let through", "unreadable"],
)
def test_the_status_is_the_exit_code(open_report, model, flags, code, reason):
    assert_status(open_report(save(model), *flags), code, reason)


@pytest.mark.slow
def test_the_status_follows_a_baseline_and_each_models_configuration(open_report):
    run_cli(save(ISLAND), "--write-baseline=baseline.json")
    assert_status(open_report("model.onnx", "--baseline=baseline.json"), 0, "The baseline hides 1 finding")
    assert_status(open_report(save(TROUBLED), "--fail-on=never"), 0, "--fail-on=never lets 1 error, 1 warning")
    Path("lax").mkdir()
    Path("lax/.qnnlint.yaml").write_text("fail-on: error\n")
    page = open_report(save(ISLAND, "lax/a.onnx"), save(ISLAND, "b.onnx"))
    assert_status(page, 1, "1 warning at or above --fail-on=warning")
    assert page.locator("#overview td[data-column=Result]").all_inner_texts() == ["Passed", "Failed"]
    assert page.inner_text("#path") == "b.onnx"


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_the_status_follows_another_report_that_cannot_be_written(open_report):
    assert_status(open_report(save(GOOD), "--report=sarif=/dev/full"), 2, "An output is missing")


@pytest.mark.parametrize("width", [390, *(pytest.param(width, marks=pytest.mark.slow) for width in (940, 1400))])
def test_the_status_and_the_worst_findings_remedy_need_no_scrolling(open_report, width):
    page = open_report(save(GOOD, "good.onnx"), save(TROUBLED), width=width)
    worst = page.run.results[1]["findings"][0]
    assert (worst["severity"], page.inner_text("#path")) == ("error", "model.onnx")
    assert page.locator(".finding .message").first.inner_text() == worst["message"]
    assert page.locator(".remedy p").first.inner_text() == worst["help"].split("\n")[0]
    assert all(is_in_sight(page, part) for part in ("#run h1", ".finding .message", ".remedy p"))
    assert not scrolls_sideways(page)


@pytest.mark.slow
def test_cards_show_that_they_open(open_report):
    page = open_report(save(TROUBLED))
    worst, other = page.locator(".finding").first, page.locator(".finding.warning")

    def state(card):
        toggle = card.locator(".toggle")
        return toggle.inner_text(), toggle.get_attribute("aria-expanded"), card.locator(".remedy").is_visible()

    assert (state(worst), state(other)) == (("Hide", "true", True), ("Details", "false", False))
    other.locator(".toggle").click()
    worst.locator(".toggle").click()
    assert (state(worst), state(other)) == (("Details", "false", False), ("Hide", "true", True))


@pytest.mark.parametrize(
    ("model", "chip"),
    [
        ("model (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {2}> { y = Conv(x, w) }", "QCS6490"),
        (run_failure.RULE.info.bad[0].model, "x-elite"),
    ],
    ids=["creation", "first run"],
)
@pytest.mark.slow
def test_a_model_that_gives_no_results_is_given_no_share(open_report, model, chip):
    result = lint_text(model, soc=chip)
    page = open_report(save(model), save(model, "copy.onnx"), "--soc", chip)
    assert page.inner_text("#verdict") == phrases.verdict(result)
    assert page.inner_text("#overview").count(phrases.failure(result)) == 2
    assert not any(word in page.inner_text("header") for word in ("%", "compiles"))


@pytest.mark.slow
def test_many_partitions_come_before_the_share(open_report):
    page = open_report(layered(6, 3))
    assert page.locator("#figures li").first.inner_text().split() == ["7", "partitions"]
