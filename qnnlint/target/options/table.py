"""The options that the runtime reads, as of onnxruntime-qnn 2.7.0 with onnxruntime 1.32.

An option's first release is the oldest whose provider library holds its name. Nothing before 2.3.0 was examined.
The names of 2.7.0 come from the wheels of every platform: Linux and Windows, on x86-64 and on Arm.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from qnnlint.target.options.attributes import ATTRIBUTES, C_API_KEYS
from qnnlint.target.target import Target

Scope = Literal["provider", "session", "run"]
PROVIDER_PREFIX = "ep.qnnexecutionprovider."


class Option(NamedTuple):
    kind: Literal["switch", "choice", "number", "text"] = "text"
    choices: tuple[str, ...] = ()
    any_case: bool = False
    default: str = ""
    backend: str = ""  # the only backend on which it does anything
    since: tuple[int, ...] = ()
    needs: str = ""  # the switch without which it does nothing


class Given(NamedTuple):
    """An option as the user set it."""

    scope: Scope
    key: str
    value: str

    @property
    def option(self) -> Option | None:
        return OPTIONS[self.scope].get(self.key)

    @property
    def active(self) -> bool:
        """Whether it asks for anything but the default."""
        return self.value not in ("", self.option.default if self.option else "")

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


_SWITCH = Option("switch", ("0", "1"), default="0")
_HTP_SWITCH = _SWITCH._replace(backend="htp")
_PERFORMANCE_MODES = (
    "burst",
    "sustained_high_performance",
    "high_performance",
    "balanced",
    "low_balanced",
    "high_power_saver",
    "power_saver",
    "low_power_saver",
    "extreme_power_saver",
    "default",
)
_PERFORMANCE = Option("choice", _PERFORMANCE_MODES, any_case=True, default="default", backend="htp")
_PRIORITIES = ("low", "normal_low", "normal", "normal_high", "high", "high_plus", "critical", "critical_plus")
_HTP_NUMBER = Option("number", default="0", backend="htp")

_PROVIDER = {
    "backend_type": Option("choice", ("htp", "gpu", "cpu", "saver", "ir", "genie")),
    "backend_path": Option(),
    "soc_model": Option(default="0"),
    "htp_arch": Option("choice", ("0", "68", "69", "73", "75", "79", "81"), default="0"),
    "vtcm_mb": _HTP_NUMBER,
    "device_id": Option("number", default="0"),
    "htp_performance_mode": _PERFORMANCE,
    "qnn_context_priority": Option("choice", _PRIORITIES, any_case=True, default="normal"),
    "htp_graph_finalization_optimization_mode": Option("choice", ("0", "1", "2", "3"), default="0", backend="htp"),
    "rpc_control_latency": _HTP_NUMBER,
    "profiling_level": Option("choice", ("off", "basic", "detailed", "optrace"), any_case=True, default="off"),
    "profiling_file_path": Option(),
    "htp_share_resource_optimization": Option("switch", ("1",), default="0", backend="htp"),
    "htp_reused_io_limit_mb": _HTP_NUMBER._replace(since=(2, 7)),
    "num_graph_prepare_threads": Option("number"),
    "htp_graph_splitting_num_prepare_threads": _HTP_NUMBER._replace(since=(2, 7), needs="enable_htp_graph_splitting"),
    "genie_log_level": Option("choice", ("error", "warn", "info", "verbose"), default="error", backend="genie"),
    "op_affinity": Option(since=(2, 6)),
    "op_packages": Option(backend="htp"),
    "offload_graph_io_quantization": _SWITCH._replace(default="1"),
    "enable_htp_fp16_precision": _HTP_SWITCH,
    "enable_htp_fp16_clamp_overflow": _HTP_SWITCH._replace(since=(2, 5)),
    "enable_htp_matmul_lut": _HTP_SWITCH._replace(default="", since=(2, 7)),  # only the Windows libraries hold it
    "htp_bf16_enable": _HTP_SWITCH,
    "enable_htp_monolithic_lstm": _HTP_SWITCH._replace(since=(2, 6)),
    "enable_htp_spill_fill_buffer": _HTP_SWITCH,
    "enable_htp_shared_memory_allocator": _SWITCH,  # the memhandle rule knows its backend
    "enable_dx12_shared_memory_allocator": _SWITCH._replace(backend="gpu", since=(2, 4)),
    "enable_vtcm_backup_buffer_sharing": _HTP_SWITCH,
    "disable_file_mapped_weights": _SWITCH,
    "enable_block_quant_weight_optimization": _SWITCH._replace(since=(2, 5)),
    "extended_udma": _HTP_SWITCH,
    "enable_htp_graph_splitting": _HTP_SWITCH._replace(since=(2, 6)),
    "enable_htp_prepare_only": _SWITCH,
    "enable_htp_prepare_and_load": _HTP_SWITCH._replace(since=(2, 7)),
    "skip_qnn_version_check": _SWITCH,
    "skip_backend_op_validation": _SWITCH._replace(since=(2, 5)),
    "qnn_saver_path": Option(),
    "dump_qnn_ir_dlc": _SWITCH,
    "dump_qnn_ir_dlc_dir": Option(needs="dump_qnn_ir_dlc"),
    "qnn_ir_backend_path": Option(needs="dump_qnn_ir_dlc"),
    "dump_json_qnn_graph": _SWITCH,
    "json_qnn_graph_dir": Option(needs="dump_json_qnn_graph"),
    "dump_qnn_ep_input_graph": _SWITCH._replace(since=(2, 5)),
    "dump_qnn_ep_input_graph_dir": Option(since=(2, 5), needs="dump_qnn_ep_input_graph"),
    "enable_framework_op_trace": _SWITCH._replace(since=(2, 4)),
    "framework_op_trace_dir": Option(since=(2, 4), needs="enable_framework_op_trace"),
}

# ONNX Runtime's own keys. Their values are its business, apart from the switches that matter to QNN.
_GENERAL_KEYS = {
    "session.": """
        allow_released_opsets_only collect_node_memory_stats_to_file compile_only debug_layout_transformation
        disable_aot_function_inlining disable_double_qdq_remover disable_model_compile disable_prepacking
        disable_qdq_constant_folding disable_quant_qdq dynamic_block_base enable_dq_matmulnbits_fusion
        enable_quant_qdq_cleanup enable_saved_runtime_optimizations force_spinning_stop
        function_expansion_byte_limit function_expansion_node_limit gqa_value_layout graph_optimizations_loop_level
        inter_op.allow_spinning inter_op.spin_backoff_max inter_op.spin_duration_us intra_op.allow_spinning
        intra_op.spin_backoff_max intra_op.spin_duration_us intra_op_thread_affinities kernel_dispatch_policy
        layer_assignment_settings load_model_format max_shape_override model_external_initializers_file_folder_path
        name_based_layer_assignment node_partition_config_file optimized_model_external_initializers_file_name
        optimized_model_external_initializers_min_size_in_bytes prepack.enable_parallel
        qdq_matmulnbits_accuracy_level qdq_matmulnbits_block_size qdqisint8allowed record_ep_graph_assignment_info
        resource_cuda_partitioning_settings save_external_prepacked_constant_initializers save_model_format
        set_denormal_as_zero strict_shape_type_inference strict_workspace_verification
        use_device_allocator_for_initializers use_env_allocators use_external_initializer_file_buffers_directly
        use_memory_mapped_ort_model use_ort_model_bytes_directly use_ort_model_bytes_for_initializers
        x64quantprecision
    """,
    "optimization.": """
        constant_folding_max_output_size_in_bytes disable_specified_optimizers enable_cast_chain_elimination
        enable_gelu_approximation minimal_build_optimizations
    """,
    "ep.": """
        context_file_path context_model_external_initializers_file_name context_node_name_prefix
        context_source_model_path enable_weightless enable_weightless_ep_context_nodes enable_weightless_mode
    """,
}
_SESSION = {
    **{prefix + name: Option() for prefix, names in _GENERAL_KEYS.items() for name in names.split()},
    **dict.fromkeys((*ATTRIBUTES, *C_API_KEYS), Option()),
    "session.disable_cpu_ep_fallback": _SWITCH,
    "session.fail_on_suboptimal_compiled_model": _SWITCH,
    "ep.context_enable": _SWITCH,
    "ep.context_embed_mode": _SWITCH._replace(needs="ep.context_enable"),
    "ep.share_ep_contexts": _SWITCH,
    "ep.stop_share_ep_contexts": _SWITCH,
}
# Whole families of session keys: the CPU provider's kernels and loaders.
GENERAL_FAMILIES = ("mlas.", "ep.cpu.", "session.external_data_loader.", "session.moe", "session.enable_moe_")

_RUN = {
    "qnn.htp_perf_mode": _PERFORMANCE,
    "qnn.htp_perf_mode_post_run": _PERFORMANCE,
    "qnn.rpc_control_latency": _HTP_NUMBER,
    "qnn.lora_config": Option(),
    "memory.enable_memory_arena_shrinkage": Option(),
    "disable_synchronize_execution_providers": Option(),
}

OPTIONS: dict[Scope, dict[str, Option]] = {"provider": _PROVIDER, "session": _SESSION, "run": _RUN}


def given_options(target: Target) -> Iterator[Given]:
    """Each option once. A provider option outranks its copy among the session options."""
    yield from (Given("provider", key, value) for key, value in target.ep_options.items())
    for key, value in target.session_options.items():
        if not key.startswith(PROVIDER_PREFIX):
            yield Given("session", key, value)
        elif (bare := key.removeprefix(PROVIDER_PREFIX)) not in target.ep_options:
            yield Given("provider", bare, value)
    yield from (Given("run", key, value) for key, value in target.run_options.items())


def options_in_force(target: Target) -> Iterator[tuple[Given, Option]]:
    """The given options that the target's release reads."""
    for given in given_options(target):
        if given.option is not None and target.runtime_release >= given.option.since:
            yield given, given.option


def read(target: Target, key: str) -> str:
    """A provider option's value; empty when it is unset or the target's release does not know it."""
    return (target.option(key) or "") if target.runtime_release >= _PROVIDER[key].since else ""


def is_on(target: Target, key: str) -> bool:
    """Whether a provider or session switch is on."""
    return read(target, key) == "1" if key in _PROVIDER else target.session_flag(key)
