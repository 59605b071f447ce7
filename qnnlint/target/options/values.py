"""Values that the runtime ignores or chokes on, one option at a time."""

import re
from collections.abc import Iterator

from qnnlint.errors import UsageError
from qnnlint.target.chips import CHIP_OF_ARCH, CHIPS, RUNTIME_CHIP_NAMES, Chip, find_chip
from qnnlint.target.options.flaw import Flaw, Outcome
from qnnlint.target.options.table import Given, Option, is_on, options_in_force, read
from qnnlint.target.target import Target, leading_integer
from qnnlint.wording import did_you_mean, listing

_TRUTHS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}
_PER_CHIP = ("soc_model", "htp_arch", "vtcm_mb")
_CHIP_NAMES_SINCE = (2, 7)
# What becomes of a number that cannot be parsed. The other options keep their default.
_UNPARSED: dict[str, tuple[Outcome, str]] = {
    "device_id": ("fails", "session creation fails"),
    "rpc_control_latency": ("fails", "session creation fails"),
    "qnn.rpc_control_latency": ("run-fails", "the first run aborts the process"),
}
_OP_PACKAGE = re.compile(r"([^:]+):(?:[A-Za-z]:[\\/])?[^:]+:[^:]+(?::[^:]*)?")


def review(target: Target) -> Iterator[Flaw]:
    for given, option in options_in_force(target):
        if given.value == "":
            continue
        listed = given.key in _PER_CHIP and compiles_for_several_chips(target)
        for value in filter(None, given.value.split(",")) if listed else [given.value]:
            if flaw := _judge(given._replace(value=value), option, target):
                yield flaw
                break
        else:
            if option.needs and given.active and not is_on(target, option.needs):
                message = f"{given.key} does nothing without {option.needs}=1"
                remedy = f"set {option.needs}=1, or remove {given.key}"
                yield Flaw("ignored-option", "defeated", given.key, message, remedy, cause="incomplete-options")


def compiles_for_several_chips(target: Target) -> bool:
    return "," in read(target, "soc_model") + read(target, "htp_arch")


def op_packages(target: Target) -> list[str]:
    """The op types that `op_packages` registers."""
    matches = map(_OP_PACKAGE.fullmatch, read(target, "op_packages").split(","))
    return [match[1] for match in matches if match]


def _ignored(given: Given, message: str, remedy: str, outcome: Outcome = "defeated") -> Flaw:
    return Flaw("ignored-option", outcome, given.key, message, remedy, cause="invalid-value")


def _judge(given: Given, option: Option, target: Target) -> Flaw | None:
    if given.key == "soc_model":
        return _soc_model(given, target) if target.is_htp else None
    if given.key == "op_packages":
        return _op_packages(given)
    if option.kind == "number":
        return _number(given)
    if option.kind == "text" or (given.value.lower() if option.any_case else given.value) in option.choices:
        return None
    return _switch(given, option) if option.kind == "switch" else _choice(given, option)


def _switch(given: Given, option: Option) -> Flaw:
    message = f"{given} is ignored: the runtime understands only {listing(option.choices)}"
    meant = _TRUTHS.get(given.value.strip().lower(), given.value.strip())
    if meant == option.default:
        return _ignored(given, message, f"remove it; the default is {meant} anyway", "advice")
    return _ignored(given, message, f"set {given.key}={meant if meant in option.choices else '1'}")


def _choice(given: Given, option: Option) -> Flaw:
    remedy = f"choose {listing(option.choices, last='or', most=10)}"
    guess = "" if given.value.isdigit() else did_you_mean(given.value, option.choices)
    if given.key == "qnn_context_priority":
        message = f"{given} is no priority, so the backend does not start and every node runs on the CPU{guess}"
        return Flaw("disabled-backend", "all-cpu", given.key, message, remedy, cause="invalid-value")
    if given.key == "backend_type":
        guess = did_you_mean("htp", option.choices) if given.value.lower() in ("npu", "dsp") else guess
        return _ignored(given, f"{given} is ignored, and HTP is used{guess}", f"{remedy}, in lower case")
    if given.key == "htp_arch" and given.value == "85":
        remedy = "select a v85 chip with soc_model instead (see --list-socs)"
    return _ignored(given, f"{given} is ignored{guess}", remedy)


def _number(given: Given) -> Flaw | None:
    number = leading_integer(given.value)
    remedy = f"set {given.key} to a whole number, with no sign or unit"
    if given.key in _UNPARSED and (number is None or (given.key == "device_id" and abs(number) >= 2**31)):
        outcome, result = _UNPARSED[given.key]
        return Flaw(
            "fatal-option",
            outcome,
            given.key,
            f"{given} is not a number that fits, so {result}",
            remedy,
            cause="invalid-value",
        )
    if number is None or number < 0:
        return _ignored(given, f"{given} is not a count, and does not take effect", remedy)
    if given.key == "device_id" and number:
        message = f"{given} sends every node to the CPU unless the target has that many further devices"
        return Flaw(
            "disabled-backend",
            "defeated",
            given.key,
            message,
            "remove it on a chip with one NPU",
            cause="option-needs-resource",
        )
    if not given.value.strip().lstrip("+").isdigit():
        return _ignored(given, f"{given} is read as {number}", remedy, "advice" if number else "defeated")
    return None


def _soc_model(given: Given, target: Target) -> Flaw | None:
    if given.value.upper() in RUNTIME_CHIP_NAMES and target.runtime_release >= _CHIP_NAMES_SINCE:
        return None
    number = leading_integer(given.value)
    if number in CHIPS or given.value.strip("0") == "":
        return None
    chip = _chip_meant(given.value)
    if chip is None and number in CHIP_OF_ARCH:
        remedy = f"{number} is an architecture: set htp_arch={number}, or give the chip's number (see --list-socs)"
    else:
        remedy = f"set soc_model={chip.number}" if chip else "give the chip's number (see --list-socs)"
    if number is None or number <= 0:
        message = f"{given} names no chip to onnxruntime-qnn {target.runtime}, which carries on as if it were unset"
        return _ignored(given, message, remedy)
    message = f"{given} is not the number of a chip with an HTP, so the model runs on the CPU"
    return Flaw("disabled-backend", "all-cpu", given.key, message, remedy, cause="invalid-value")


def _chip_meant(value: str) -> Chip | None:
    try:
        return find_chip(value)
    except UsageError:  # perhaps a part name's digits
        return next((chip for chip in CHIPS.values() if re.sub(r"\D", "", chip.part) == value), None)


def _op_packages(given: Given) -> Flaw:
    malformed = [entry for entry in given.value.split(",") if not _OP_PACKAGE.fullmatch(entry)]
    if malformed:
        message = f"the op_packages entry '{malformed[0]}' is malformed, and is skipped"
        return _ignored(given, message, "write each entry as OpType:path:InterfaceSymbol[:Target], with commas between")
    message = "if a library in op_packages cannot be loaded on the target, every node runs on the CPU"
    remedy = "ship each library at its path, and confirm with --runtime-check; HTP op packages do not exist on Windows"
    return Flaw("disabled-backend", "advice", given.key, message, remedy, cause="option-needs-resource")
