"""Whether a compiled context suits the target, by the provider's own on-device test."""

from collections.abc import Iterator

from qnnlint.qnn.context_binary.description import GPU_BACKEND, HTP_BACKEND, SDK_OF_RELEASE, Build, Description
from qnnlint.qnn.profile import profile_of
from qnnlint.target import Chip, Target
from qnnlint.target.options.flaw import Flaw, Outcome
from qnnlint.wording import listing

_BACKENDS = {HTP_BACKEND: "HTP", GPU_BACKEND: "GPU"}
_FIRST_V7_ARCH = 73


def mismatches(known: Description, target: Target) -> Iterator[Flaw]:
    wanted = GPU_BACKEND if target.is_gpu else HTP_BACKEND
    if known.backend not in (0, wanted):
        built = _BACKENDS.get(known.backend, f"number {known.backend}")
        message = f"the context was compiled for the {built} backend, and cannot load on {target.name}"
        remedy = f"compile the source model with backend_type={_BACKENDS[wanted].lower()}"
        yield Flaw("mismatched-context", "fails", "backend", message, remedy, "source")
    elif target.is_htp and known.builds:
        yield from _chip(known.builds, target)
    yield from _release(known.sdk, target)


def _obstacle(build: Build, chip: Chip) -> str:
    """Why the chip cannot run the build, if it cannot."""
    if build.arch > chip.arch:
        return f"whose HTP is only v{chip.arch}"
    if build.arch < _FIRST_V7_ARCH <= chip.arch:
        return f"whose HTP v{chip.arch} runs nothing built for before v{_FIRST_V7_ARCH}"
    if build.vtcm_mb > chip.vtcm_mb:
        return f"which has only {chip.vtcm_mb} MB of VTCM"
    return ""


def _is_optimal(build: Build, chip: Chip) -> bool:
    return build.arch == chip.arch and build.vtcm_mb in (0, chip.vtcm_mb)


def _chip(builds: tuple[Build, ...], target: Target) -> Iterator[Flaw]:
    chip = target.chip
    usable = [build for build in builds if not _obstacle(build, chip)]
    optimal = [build for build in usable if _is_optimal(build, chip)]
    if any(build.chip == chip for build in optimal):
        return
    outcome: Outcome = "advice"
    message = f"the context was compiled for {listing(builds)}"
    remedy = f"compile the source model with soc_model={chip.number} and vtcm_mb={chip.vtcm_mb}"
    if not usable:
        outcome = "fails"
        message += f", and cannot load on {chip.part}, {_obstacle(builds[0], chip)}"
    elif optimal:
        message += f", not for {chip.part}, though the architecture and VTCM size agree"
        message += "" if chip.has_float else f"; {chip.part} runs no float op"
    elif target.session_flag("session.fail_on_suboptimal_compiled_model"):
        outcome = "fails"
        message += (
            f", which is not optimal on {chip.part}, and session.fail_on_suboptimal_compiled_model=1 forbids that"
        )
    else:
        message += f", so it does not make full use of {Build(chip, chip.arch, chip.vtcm_mb)}"
    if target.soc_assumed:
        outcome = "advice"
        remedy = f"{chip.part} is only assumed: name the real target with --soc"
    yield Flaw("mismatched-context", outcome, "chip", message, remedy, "source")


def _release(sdk: tuple[int, ...], target: Target) -> Iterator[Flaw]:
    """A release loads what its own SDK or an older one compiled."""
    profile = profile_of(target)
    maker = next((release for release, own in SDK_OF_RELEASE.items() if own >= sdk), None)
    too_new = profile.predates(maker) if maker else profile.is_measured or bool(profile.upgrades)
    if too_new and sdk >= min(SDK_OF_RELEASE.values()):
        message = (
            f"the context was compiled with QAIRT {sdk[0]}.{sdk[1]}, which is newer than "
            f"onnxruntime-qnn {target.runtime} can load"
        )
        upgrade = f"upgrade the target to {maker}" if maker else "give the target's real release with --runtime-version"
        remedy = f"compile the source model with onnxruntime-qnn {target.runtime}, or {upgrade}"
        yield Flaw("mismatched-context", "fails", "release", message, remedy)
