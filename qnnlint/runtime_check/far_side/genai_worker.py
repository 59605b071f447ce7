"""Runs a prompt and a few further tokens through onnxruntime-genai, inside the worker. It needs that and numpy."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .provider import NAME, find_provider, is_x86

PREFILL, DECODE = "prefill", "decode"
LOGITS = "logits.npy"
_TEXT = (
    "The capital of France is Paris, and the capital of Spain is Madrid. Water boils at one hundred degrees, and the "
    "days of the week are Monday, Tuesday, Wednesday, Thursday, Friday, Saturday and Sunday. "
)


def work(job: dict[str, Any], tell: Callable[..., None]) -> None:
    import numpy as np
    import onnxruntime_genai as genai

    versions = {"onnxruntime-genai": genai.__version__}
    simulated = is_x86()
    if job["device"]:
        provider = find_provider(job["provider"])
        versions |= provider.versions
        if provider.library is not None:
            genai.register_execution_provider_library(NAME, str(provider.library))
        tell(provider=provider.kind)
        tell(device="simulator" if simulated else job["device"])
    tell(versions=versions)
    _lay_out(job["simulator_config" if simulated else "config"], job["folder"], job["files"])

    tell(phase="create")
    started = time.perf_counter()
    model = genai.Model(str(Path.cwd()))
    search = genai.GeneratorParams(model)
    search.set_search_options(do_sample=False, no_repeat_ngram_size=0)
    generator = genai.Generator(model, search)
    tell(create_seconds=time.perf_counter() - started)
    tokens = job["tokens"]
    if job["tokenise"]:
        with contextlib.suppress(RuntimeError):  # the tokenizer is the application's concern
            words = [int(token) for token in genai.Tokenizer(model).encode(_TEXT * 16)]
            if len(words := [token for token in words if token not in job["special"]]) >= len(tokens):
                tokens = words[: len(tokens)]
                tell(tokenised=True)
    tell(tokens=tokens)

    prompt = len(tokens) - job["steps"]
    logits: list[Any] = []
    seconds = []
    for token in (None, *tokens[prompt:]):
        tell(phase=PREFILL if token is None else DECODE)
        started = time.perf_counter()
        if token is None:
            generator.append_tokens(np.array(tokens[:prompt], np.int32))
        else:  # an appended token would be padded and run as a prompt, so the search is made to choose it
            generator.set_logits(np.where(np.arange(logits[0].size) == token, 1e4, 0).astype(np.float32)[None, None])
            generator.generate_next_token()
        logits.append(np.array(generator.get_logits(), np.float32).ravel())
        seconds.append(time.perf_counter() - started)
    np.save(LOGITS, np.stack(logits))
    tell(first_run_seconds=seconds[0], run_seconds=seconds[1:])


def _lay_out(config: dict[str, Any], folder: str, files: list[str]) -> None:
    """GenAI takes its files only from the config's own folder, and the user's folder is to stay untouched."""
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(Path(folder, name).resolve(), name)
        except OSError:  # another disk
            shutil.copyfile(Path(folder, name), name)
    with Path("genai_config.json").open("x", encoding="utf-8") as file:
        json.dump(config, file, ensure_ascii=False)
