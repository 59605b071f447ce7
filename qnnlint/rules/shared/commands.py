"""The commands that findings suggest. Each repeats what the user has given, so that it works when it is pasted."""

from collections.abc import Collection, Mapping

from qnnlint.model.graph import Shape
from qnnlint.rules.rule import Context
from qnnlint.rules.shared.axes import is_made_up
from qnnlint.shell import command_line, flag_words, path_word
from qnnlint.target import Target
from qnnlint.target.target import MEASURED_RUNTIME, chip_from_options

Sizes = Mapping[str, int | str]  # by dimension: a size, or a placeholder for one


def target_flags(target: Target) -> list[str]:
    words = ["--target", target.name] if target.is_gpu else []
    words += [] if target.soc_assumed or chip_from_options(target) == target.chip else ["--soc", target.chip.part]
    words += [] if target.runtime == MEASURED_RUNTIME else ["--runtime-version", target.runtime]
    options = {"--ep-option": target.ep_options, "--session-option": target.session_options}
    return words + [word for flag, given in options.items() for word in _pairs(flag, given)]


def given_sizes(ctx: Context) -> dict[str, int]:
    """The sizes from `--dim` and `--shape` that this model uses."""
    return dict(ctx.graph.info.assumed.dims)


def size_flags(ctx: Context, sizes: Sizes, only: Collection[str] | None = None) -> list[list[str]]:
    """A `--shape` where the user gave one or a dimension's name says nothing, and a `--dim` for each other size.

    `only` leaves out the flags that set none of these dimensions.
    """
    info = ctx.graph.info
    wanted = [name for name in sizes if only is None or name in only]
    shapes: dict[str, Shape] = {name: shape for name, shape in info.assumed.shapes.items() if only is None}
    covered: set[str] = set()
    for tensor, declared in info.declared_shapes.items():
        names = [dim for dim in declared or () if isinstance(dim, str)]
        fresh = [name for name in names if name in wanted and name not in covered]
        by_user = tensor.name in info.assumed.shapes
        if fresh and all(name in sizes for name in names) and (by_user or any(map(is_made_up, fresh))):
            shapes[tensor.name] = tuple(sizes[dim] if isinstance(dim, str) else dim for dim in declared or ())
            covered.update(names)
    flags = [flag_words("--shape", f"{name}={','.join(map(str, shape))}") for name, shape in shapes.items()]
    return flags + [flag_words("--dim", f"{name}={sizes[name]}") for name in wanted if name not in covered]


def command(
    ctx: Context,
    *flags: object,
    sizes: Sizes | None = None,
    consts: Mapping[str, str] | None = None,
    cut_at: Collection[str] | None = None,
) -> str:
    """Another run on this model and target. `sizes` and `consts` add to those given, and `cut_at` replaces it."""
    info = ctx.graph.info
    words = [word for flag in size_flags(ctx, {**given_sizes(ctx), **(sizes or {})}) for word in flag]
    words += _pairs("--const", {**info.assumed.consts, **(consts or {})})
    words += [word for name in cut_at or info.assumed.cut_at for word in flag_words("--cut-at", name)]
    for name, (low, high) in ctx.settings.input_ranges.items():
        words += flag_words("--input-range", f"{name}={low:.15g}:{high:.15g}".removeprefix("*="))
    return command_line("qnnlint", path_word(info.path or "model.onnx"), *target_flags(ctx.target), *flags, *words)


def command_for(ctx: Context, path: object, *flags: object) -> str:
    """A run on another model, for the same target."""
    return command_line("qnnlint", path_word(path), *target_flags(ctx.target), *flags)


def _pairs(flag: str, values: Mapping[str, str]) -> list[str]:
    return [word for key, value in values.items() for word in flag_words(flag, f"{key}={value}")]
