"""Finds what matters in the runtime's errors and log, and explains it."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PREFIX = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ \[([A-Z]):onnxruntime:[^\]]*\] ?")
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?")
_SOURCE_LOCATION = re.compile(r"(?<!\S)\S+\.(?:cc|cpp|h):\d+ [^()]*\([^\n]*?\)(?: const)? ")
_PARTITION = re.compile(r"Non-zero status code returned while running QNNExecutionProvider\S* node\..*?Message: ")
# Said of healthy sessions too.
_NOISE = re.compile(
    r"LIBNATIVE|File mapped weights|EPContext encryption|Unable to get producer node|Some nodes were not assigned"
    r"|Rerunning with verbose|Overwriting existing framework op trace|Removing initializer|appears in graph inputs"
    r"|GPU device discovery|Skipping pci_bus_id|Failed to create DXGI factory"
)
_REFUSED = "backendValidateOpConfig"  # an ordinary fallback, unless falling back is what went wrong
_FALLBACK_FAILED = re.compile(r"nhwc|fallback|Could not find an implementation")
_MOST_LINES = 6
_MOST_CHARACTERS = 600

_MEANINGS = {
    r"Code: 1002|error code:? 1002": (
        "code 1002 (MEM_ALLOC) is the compiler's answer to any graph it cannot finalise; memory is rarely the cause"
    ),
    r"[Cc]ode:? 1000\b": "code 1000 (NOT_SUPPORTED): this backend lacks the feature; the IR backend cannot run a graph",
    r"[Cc]ode:? 1003\b": "code 1003 (SYSTEM): the call to the NPU's driver failed",
    r"[Cc]ode:? 1007\b": "code 1007 (SYSTEM_COMMUNICATION): the NPU stopped answering, as it does when it restarts",
    r"[Cc]ode:? 3110\b": "code 3110: Qualcomm's validator refuses the op with these types, ranks or attributes",
    r"[Cc]ode:? 6007\b": "code 6007: a node that passed validation could not be added to the QNN graph",
    r"Failed to compose Qnn graph": "the provider accepted a node that it then could not build",
    r"com\.ms\.internal\.nhwc": (
        "the node was refused after the runtime had rewritten it to NHWC, when it can no longer fall back to the CPU"
    ),
    r"data size does not match": "the compiled graph's tensor has another type or shape than the model declares",
    r"QNN_CONTEXT_ERROR_INVALID_ARGUMENT": "the context binary was probably compiled by a newer runtime than this one",
    r"QNN_CONTEXT_ERROR_CREATE_FROM_BINARY": "the context binary does not suit this backend or chip",
    r"Unknown exception occurred while creating QNN EP": (
        "the provider gives no cause; one is the shared memory allocator without the device's libcdsprpc"
    ),
    r"\bSIGFPE\b": "SIGFPE is an integer division by zero inside the runtime; zero-sized tensors cause it",
    r"\bSIGKILL\b": "SIGKILL came from outside: usually the system ran out of memory",
}


def tidy(message: str) -> str:
    """One line, without colours, C++ signatures, or partition names that change from run to run."""
    text = " ".join(_COLOUR.sub("", message[: 10 * _MOST_CHARACTERS]).split())
    for clutter in (_STATUS, _SOURCE_LOCATION, _PARTITION):
        text = clutter.sub("", text)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."


def telling_lines(log: str, message: str) -> tuple[str, ...]:
    """The last few lines that add to the error's own message; errors come before warnings in the choice."""
    lines: dict[str, bool] = {}
    for raw in _COLOUR.sub("", log).splitlines():
        prefix = _PREFIX.match(raw)
        line = tidy(raw[prefix.end() :] if prefix else raw)
        if _REFUSED in line and not _FALLBACK_FAILED.search(message):
            continue
        if line and not _NOISE.search(line) and line not in message:
            lines[line] = prefix is None or prefix[1] != "W"
    chosen = sorted(lines, key=lines.__getitem__)[-_MOST_LINES:]
    return tuple(line for line in lines if line in chosen)


def explanations(*texts: str) -> list[str]:
    """What the known codes and phrases in these texts mean."""
    return [meaning for pattern, meaning in _MEANINGS.items() if any(re.search(pattern, text) for text in texts)]


def named_nodes(message: str) -> list[str]:
    """The nodes that an error names, as the runtime calls them."""
    pattern = r"(?:[Nn]ode(?: with name)?|Name:) ?(?:'([^']+)'|`([^`]+)`|\(([^)]+)\))"
    return ["".join(groups) for groups in re.findall(pattern, message)]


def gist(message: str) -> str:
    """An error without what changes when the model is cut down: names, paths and sizes. Codes stay."""
    return re.sub(r"'[^']*'|`[^`]*`|\([^)]*\)|\S*[/\\]\S*|(?<!ode: )(?<!ode )(?<!\d)\d+", "", message)
