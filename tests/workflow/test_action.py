"""The composite action's shell steps, run as a runner would run them, and the workflows under actionlint."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.helpers import GOOD, ISLAND, ROOT, save
from tests.workflow.pages import code_block

ACTION = YAML(typ="safe").load(ROOT / "action.yml")
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
SCRIPTS = [step["run"] for step in STEPS.values() if "run" in step]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")


pytestmark = needs("bash")


class Runner:
    """Just enough of one for this action. A step that uses another action is only noted."""

    def __init__(self, folder, **inputs):
        self.temp = folder / "runner temp"
        self.temp.mkdir()
        self.summary = self.temp / "summary"
        self.summary.write_text("earlier\n")
        self.log = ""
        self.uploaded = None
        self.context = {f"inputs.{name}": inputs.pop(name, spec["default"]) for name, spec in ACTION["inputs"].items()}
        assert not inputs
        self.context["github.workspace"] = str(folder)
        self.context["steps.python.outputs.python-path"] = sys.executable
        self.context["steps.install.outputs.command"] = str(Path(sys.executable).with_name("qnnlint"))

    def expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: self.context.get(match[1], ""), text)

    def holds(self, condition):
        tests = (re.fullmatch(r"(\S+) ([=!])= '(.*)'", test).groups() for test in condition.split(" && "))
        return all((self.context.get(name, "") == value) == (sign == "=") for name, sign, value in tests)

    def step(self, name, **environment):
        step, outputs = STEPS[name], self.temp / f"{name} outputs"
        outputs.touch()
        environment |= {"RUNNER_TEMP": self.temp, "GITHUB_OUTPUT": outputs, "GITHUB_STEP_SUMMARY": self.summary}
        environment |= {name: self.expand(value) for name, value in step["env"].items()}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=600)
        self.log += done.stdout + done.stderr
        for key, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
            self.context[f"steps.{name}.outputs.{key}"] = value
        return done.returncode

    def after_installing(self):
        """Runs the remaining steps up to the first that fails, and returns its status."""
        for name, step in list(STEPS.items())[2:]:
            if "if" in step and not self.holds(step["if"]):
                continue
            if "uses" in step:
                self.uploaded = json.loads(Path(self.expand(step["with"]["sarif_file"])).read_text())
            elif status := self.step(name):
                return status
        return 0

    def output(self, name):
        return self.expand(ACTION["outputs"][name]["value"])


def test_findings_are_summarised_and_uploaded_before_they_fail_the_job(workdir):
    save(ISLAND, "my models/a b.onnx")
    save(GOOD, "-dash.onnx")
    inputs = {"paths": "my models\n\n-dash.onnx\n", "soc": "x-elite SM8650", "category": "my app"}
    runner = Runner(workdir, **inputs, args="--report 'json=my report.json'\n--ignore many-partitions")
    assert runner.after_installing() == 1
    assert "\n::warning file=my models/a b.onnx,line=1," in runner.log
    assert runner.summary.read_text().startswith("earlier\n## qnnlint\n\n| model | SC8380XP | SM8650 |")
    (run,) = runner.uploaded["runs"]
    assert (run["automationDetails"]["id"], len(run["results"])) == ("my app/qnn-htp/", 2)
    assert len(json.loads(Path("my report.json").read_text())["results"]) == 4
    assert runner.output("exit-code") == "1"
    assert Path(runner.output("html-file")).read_text().startswith("<!doctype html>")


@pytest.mark.parametrize("upload", ["true", "false"])
def test_a_pass_is_uploaded_too_unless_that_is_off(workdir, upload):
    save(GOOD)
    runner = Runner(workdir, **{"upload-sarif": upload})
    assert runner.after_installing() == 0, runner.log
    assert (runner.uploaded is not None) == (upload == "true")


@pytest.mark.parametrize(
    ("args", "said"), [("", "lfs"), ("--no-such-flag", "unknown flag"), ("--dim 'n=1", "unclosed quote")]
)
def test_an_incomplete_run_fails_and_closes_no_alert(workdir, args, said):
    Path("model.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    runner = Runner(workdir, args=args)
    assert runner.after_installing() == 2
    assert said in runner.log
    assert runner.uploaded is None


def test_no_input_is_shell_code(workdir):
    assert not any("${{" in script for script in SCRIPTS)
    name = "$(touch ran) `touch ran`; touch ran *"
    save(GOOD, f"{name}.onnx")
    runner = Runner(workdir, paths=f"{name}.onnx", category=name, args=f"--output '{name}.txt'")
    assert runner.after_installing() == 0, runner.log
    assert f"{name}.onnx on qnn-htp" in Path(f"{name}.txt").read_text()
    assert not Path("ran").exists()


def test_the_upload_finds_the_commit_and_no_model_to_hash(workdir):
    save(ISLAND)
    for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a"]):
        subprocess.run(["git", *words], check=True, capture_output=True)
    runner = Runner(workdir)
    runner.after_installing()
    searched = Path(runner.expand(STEPS["upload"]["with"]["checkout_path"]))
    (location,) = runner.uploaded["runs"][0]["results"][0]["locations"]
    uri = location["physicalLocation"]["artifactLocation"]["uri"]
    assert ((workdir / uri).exists(), (searched / uri).exists()) == (True, False)
    assert len({subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=each) for each in (workdir, searched)}) == 1


def moved_python(folder):
    """This Python as setup-python leaves it in a container: the loader does not know where its libpython is."""
    library = sysconfig.get_config_var("INSTSONAME") or ""
    program = Path(sys.executable).resolve().read_bytes()
    if sys.platform != "linux" or ".so" not in library or library.encode() not in program:
        return sys.executable
    moved, unknown = folder / "bin" / "python", library.replace("python", "moved_")
    for name in ("bin", "lib"):
        (folder / name).mkdir(parents=True)
    moved.write_bytes(program.replace(library.encode(), unknown.encode()))
    moved.chmod(0o755)
    (folder / "lib" / unknown).symlink_to(Path(sysconfig.get_config_var("LIBDIR"), library))
    assert b"error while loading shared libraries" in subprocess.run([moved, "-V"], capture_output=True).stderr
    return str(moved)


@pytest.mark.network
@pytest.mark.slow
def test_the_action_installs_its_own_checkout(workdir):
    checkout = workdir / ".actions" / "qnn lint"
    shutil.copytree(ROOT / "qnnlint", checkout / "qnnlint", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    save(ISLAND)
    runner = Runner(workdir)
    runner.context["steps.python.outputs.python-path"] = moved_python(workdir / ".tools")
    assert runner.step("install", GITHUB_ACTION_PATH=checkout, PIP_COMPILE="0") == 0, runner.log
    assert Path(runner.context["steps.install.outputs.command"]).is_relative_to(runner.temp)
    assert runner.after_installing() == 1, runner.log
    assert runner.uploaded["runs"][0]["results"][0]["ruleId"] == "unsupported-op"


@needs("actionlint")
def test_the_workflows_pass_actionlint(workdir):
    """As a local action, action.yml is checked too, with the inputs and outputs that the workflows use."""
    shutil.copytree(ROOT / ".github", ".github")
    shutil.copy(ROOT / "action.yml", workdir)
    documented = code_block("docs/ci.md", "uses: OWNER/qnnlint@REV")
    Path(".github/workflows/documented.yml").write_text(documented.replace("OWNER/qnnlint@REV", "./"))
    done = subprocess.run(["actionlint"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@needs("shellcheck")
@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_the_scripts_pass_shellcheck(script):
    done = subprocess.run(
        ["shellcheck", "--shell=bash", "-"], input=f"set -e\n{script}", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
