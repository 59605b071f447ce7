"""The option rules, and their agreement with the real runtime."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qnnlint.qnn.context_binary.binary import describe_file
from qnnlint.rules.shared.example_models import LOOP_MODEL
from qnnlint.target import make_target
from qnnlint.target.options import review_options
from qnnlint.target.options.table import OPTIONS
from tests.helpers import parse
from tests.rules.startup.sessions import (
    COMPILE,
    FEEDS,
    PLAIN,
    TWO_PARTITIONS,
    compile_context,
    lint,
    only,
    pairs,
    said,
)
from tools.oracle import ask

FATAL = ("fatal-option", "error")
ALL_CPU = ("disabled-backend", "warning")
IGNORED = ("ignored-option", "warning")
UNKNOWN = ("unknown-option", "warning")
MISMATCHED = ("mismatched-option", "warning")
ENABLE = "ep.context_enable=1 ep.context_file_path=out.onnx"


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("provider", "session", "expected"),
    [
        ("", "", None),
        ("backend_path=libQnnHtp.so", "", FATAL),
        ("backend_type= backend_path=libQnnHtp.so", "", None),
        ("backend_type= backend_path=libQnnHTP.so", "", ALL_CPU),
        ("backend_type=cpu", "", ALL_CPU),
        ("backend_type=genie", "", ALL_CPU),
        ("backend_type=HTP", "", IGNORED),
        ("soc_model=8650", "", ALL_CPU),
        ("soc_model=79", "", ALL_CPU),
        ("soc_model=sm8650", "", None),
        ("qnn_context_priority=highest", "", ALL_CPU),
        ("qnn_context_priority=HIGH_PLUS", "", None),
        ("qnn_context_priorty=highest", "", UNKNOWN),
        ("SOC_MODEL=999", "", UNKNOWN),
        ("", "device_id=first", UNKNOWN),
        ("device_id=first", "", FATAL),
        ("device_id=99999999999", "", FATAL),
        ("", "ep.qnnexecutionprovider.device_id=first", FATAL),
        ("device_id=0", "ep.qnnexecutionprovider.device_id=first", None),
        ("rpc_control_latency=low", "", FATAL),
        ("rpc_control_latency=100us", "", None),
        ("htp_performance_mode=turbo", "", IGNORED),
        ("profiling_level=optrace", "", FATAL),
        ("profiling_level=optrace profiling_file_path=profile.csv", "", None),
        ("dump_qnn_ir_dlc=1", "", FATAL),
        ("dump_qnn_ir_dlc=true", "", IGNORED),
        ("enable_htp_matmul_lut=0", "", None),
        ("htp_bf16_enable=1", "", FATAL),
        ("htp_bf16_enable=1 soc_model=88", "", None),
        ("htp_bf16_enable=1 soc_model=103", "", ("unsupported-op", "warning")),
        ("extended_udma=1 soc_model=69", "", FATAL),
        ("extended_udma=1 soc_model=87", "", None),
        ("enable_htp_prepare_only=1", "", FATAL),
        ("enable_htp_prepare_only=1", ENABLE, None),
        ("enable_htp_prepare_only=1 enable_htp_prepare_and_load=1", ENABLE, FATAL),
        ("enable_htp_prepare_and_load=1", "ep.context_file_path=out.onnx", FATAL),
        ("", "ep.context_enable=1 ep.context_file_path=out/", FATAL),
        ("soc_model=60,69", "", FATAL),
        ("soc_model=60,69 vtcm_mb=4", ENABLE, None),
        ("soc_model=60,69 vtcm_mb=2,4,8", ENABLE, FATAL),
        ("soc_model=60,69 htp_arch=73", ENABLE, FATAL),
        ("soc_model=60,69", ENABLE + " ep.share_ep_contexts=1", FATAL),
        ("soc_model=60,999", "", FATAL),
        ("op_packages=Custom:libCustom.so", "", IGNORED),
        ("op_affinity=absent.json", "", FATAL),
        ("enable_htp_shared_memory_allocator=1", ENABLE, None),
    ],
)
def test_options_are_judged_as_the_runtime_treats_them(provider, session, expected):
    options = {"ep_options": {"backend_type": "htp", "soc_model": "60", **pairs(provider)}}
    options["session_options"] = pairs(session)
    result, real = lint(**options), ask(PLAIN, **options, cold=True)
    assert expected in said(result) if expected else not said(result)
    assert (result.placement.session == "ok") == (real.session == "ok")
    if real.session == "ok":
        assert result.placement.partitions == len(real.partitions)


@pytest.mark.compiler
def test_the_table_holds_only_names_that_the_provider_has():
    import onnxruntime_qnn

    library = Path(onnxruntime_qnn.get_library_path()).read_bytes()
    only_on_windows = {"enable_htp_matmul_lut"}
    assert {key for key in OPTIONS["provider"] if key.encode() not in library} - only_on_windows == set()


@pytest.mark.compiler
def test_true_is_not_one(tmp_path):
    for value, written in (("true", False), ("1", True)):
        session = {"ep.context_enable": value, "ep.context_file_path": str(tmp_path / "out.onnx")}
        assert said(lint(session_options=session)) == (set() if written else {IGNORED})
        ask(PLAIN, session_options=session, cold=True)
        assert (tmp_path / "out.onnx").exists() == written


@pytest.mark.compiler
def test_an_unknown_part_name_compiles_as_unset():
    assert ask(PLAIN, ep_options={"soc_model": "QCS6490"}, cold=True).outcome == "npu"
    assert ask(PLAIN, ep_options={"soc_model": "93"}, cold=True).outcome == "cpu"
    assert only(lint(ep_options={"soc_model": "QCS6490"}), "ignored-option").help == "set soc_model=93"


@pytest.mark.compiler
def test_nothing_is_written_when_nothing_is_compiled(tmp_path):
    model = parse("g (float[1,8] x) => (float[1,8] y) { y = Hardmax(x) }")
    assert not compile_context(model, tmp_path / "out.onnx").exists()
    assert IGNORED in said(lint(model, session_options=COMPILE))


@pytest.mark.compiler
def test_the_compiler_accepts_options_for_another_chip(tmp_path):
    options = pairs("soc_model=60 htp_arch=81 vtcm_mb=16")
    compile_context(PLAIN, tmp_path / "out.onnx", options)
    (build,) = describe_file(tmp_path / "out_qnn.bin").builds
    assert (build.arch, build.vtcm_mb) == (73, 16)
    assert [f.rule for f in lint(ep_options=options).findings] == ["mismatched-option"] * 2


@pytest.mark.compiler
def test_recording_backends_do_not_run_the_model():
    right = 1 / (1 + np.exp(-FEEDS["x"]))
    assert np.allclose(ask(PLAIN, feeds=FEEDS).outputs[0], right, atol=0.01)
    saver, dump = pairs("qnn_saver_path=libQnnSaver.so"), pairs("dump_qnn_ir_dlc=1 dump_qnn_ir_dlc_dir=.")
    assert not np.allclose(ask(PLAIN, ep_options=saver, feeds=FEEDS).outputs[0], right, atol=0.01)
    assert said(lint(ep_options=saver)) == {("diagnostic-option", "error")}
    assert "1000" in ask(PLAIN, ep_options=dump, feeds=FEEDS).run_error
    assert said(lint(ep_options=dump)) == {("diagnostic-option", "warning")}


@pytest.mark.compiler
def test_a_capture_option_imposes_none_of_captures_limits():
    options = {"enable_cuda_graph": "1"}
    assert ask(parse(LOOP_MODEL), ep_options=options, cold=True).session == "ok"
    assert said(lint(ep_options=options)) == {("capture-option", "warning")}


@pytest.mark.compiler
@pytest.mark.parametrize(("model", "session"), [(PLAIN, "ok"), (TWO_PARTITIONS, "fails")])
def test_forbidding_the_cpu(model, session):
    options = {"session.disable_cpu_ep_fallback": "1"}
    result = lint(model, session_options=options)
    assert result.placement.session == ask(model, session_options=options).session == session
    assert (("forbidden-fallback", "error") in said(result)) == (session == "fails")


@pytest.mark.compiler
@pytest.mark.parametrize(
    "text",
    [
        '{"op_type": {"Sigmoid": "CPU"}}',
        '\ufeff{ // pinned\n"op_type": {"Sigmoid": ["cpu"]}}',
        '{"op_type": {"sigmoid": "cpu", "Sigmoid": "htp"}}',
        '{"op_type": {"Relu": "gpu"}}',
        '{"op_type": {"Sigmoid": ["cpu", "htp"]}}',
        '{"Sigmoid": "cpu"}',
        "{",
    ],
)
def test_op_affinity_files(tmp_path, text):
    (tmp_path / "affinity.json").write_text(text, encoding="utf-8")
    options = {"op_affinity": str(tmp_path / "affinity.json")}
    result, real = lint(ep_options=options), ask(PLAIN, ep_options=options, cold=True)
    assert result.placement.session == real.session
    assert FATAL in said(result) if real.session == "fails" else result.placement.partitions == len(real.partitions)


_WHOLE_PROCESS = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime as ort, onnxruntime_qnn
session_options, run_options = json.loads(sys.argv[1])
ort.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
options, run = ort.SessionOptions(), ort.RunOptions()
for item in session_options.items():
    options.add_session_config_entry(*item)
for item in run_options.items():
    run.add_run_config_entry(*item)
devices = [device for device in ort.get_ep_devices() if device.ep_name == "QNNExecutionProvider"]
options.add_provider_for_devices(devices, {"backend_type": "htp", "soc_model": "60"})
ort.InferenceSession(sys.stdin.buffer.read(), options).run(None, {"x": numpy.ones((1, 8), "float32")}, run)
"""


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("session", "run", "aborts"),
    [
        ("", "qnn.rpc_control_latency=low", True),
        ("", "qnn.rpc_control_latency=100 qnn.htp_perf_mode=BURST", False),
        (ENABLE + " ep.share_ep_contexts=1 ep.context_embed_mode=1", "", True),
    ],
)
def test_options_that_abort_after_the_session_is_created(tmp_path, session, run, aborts):
    command = [sys.executable, "-c", _WHOLE_PROCESS, json.dumps([pairs(session), pairs(run)])]
    child = subprocess.run(command, input=PLAIN.SerializeToString(), cwd=tmp_path, capture_output=True, timeout=120)
    assert child.returncode == (-6 if aborts else 0)
    result = lint(session_options=pairs(session), run_options=pairs(run))
    assert said(result) == ({FATAL} if aborts else set())
    assert result.placement.session == "ok"


@pytest.mark.parametrize(
    "arguments",
    [
        {"ep_options": pairs("enable_htp_shared_memory_allocator=1")},
        {"ep_options": pairs("enable_htp_fp16_precision=1")},
        {"ep_options": pairs("backend_path=C:\\qnn\\qnnhtp.DLL htp_performance_mode=burst vtcm_mb=8")},
        {"ep_options": pairs("enable_vtcm_backup_buffer_sharing=1 enable_htp_spill_fill_buffer=false")},
        {"ep_options": pairs("op_affinity=/on/the/device/affinity.json op_packages=A:C:\\a.dll:Get:CPU")},
        {"ep_options": pairs("htp_bf16_enable=1"), "soc": 88},
        {"ep_options": pairs("backend_type=gpu soc_model=60 enable_htp_fp16_precision=0"), "target": "qnn-gpu"},
        {"session_options": pairs("session.set_denormal_as_zero=1 mlas.disable_kleidiai=1 ep.context_embed_mode=0")},
        {"session_options": pairs("ep.cudaexecutionprovider.enable_cuda_graph=1")},
        {"run_options": pairs("memory.enable_memory_arena_shrinkage=cpu:0 gpu_graph_id=-1")},
        {"ep_options": pairs("an_option_of_the_future=1"), "runtime_version": "3.0.0"},
    ],
)
def test_what_works_on_the_device_draws_no_alarm(arguments):
    assert not said(lint(**arguments))


@pytest.mark.parametrize(
    ("arguments", "expected", "text"),
    [
        ({"ep_options": pairs("htp_perfomance_mode=burst")}, UNKNOWN, "did you mean 'htp_performance_mode'"),
        ({"ep_options": pairs("htp_perf=burst")}, UNKNOWN, "did you mean 'htp_performance_mode'"),
        ({"session_options": pairs("context_enable=1")}, UNKNOWN, "did you mean 'ep.context_enable'"),
        ({"ep_options": pairs("ep.context_enable=1")}, UNKNOWN, "--session-option ep.context_enable=1"),
        ({"ep_options": pairs("rpc_polling_time=9999")}, UNKNOWN, "htp_performance_mode=burst"),
        ({"run_options": pairs("qnn.perf_mode=burst")}, UNKNOWN, "qnn.htp_perf_mode"),
        ({"ep_options": pairs("op_affinity=a.json"), "runtime_version": "2.5"}, UNKNOWN, "2.6.0 or later"),
        ({"ep_options": pairs("soc_model=SM8650"), "runtime_version": "2.6"}, IGNORED, "soc_model=57"),
        ({"ep_options": pairs("offload_graph_io_quantization=false")}, IGNORED, "offload_graph_io_quantization=0"),
        ({"ep_options": pairs("htp_arch=v73")}, IGNORED, "did you mean '73'"),
        ({"ep_options": pairs("soc_model=8650")}, ALL_CPU, "soc_model=57"),
        ({"ep_options": pairs("soc_model=60"), "soc": 69}, MISMATCHED, "soc_model=69"),
        ({"ep_options": pairs("backend_type=gpu")}, MISMATCHED, "--target qnn-gpu"),
        ({"ep_options": pairs("enable_dx12_shared_memory_allocator=1")}, MISMATCHED, "GPU backend"),
    ],
)
def test_the_finding_gives_the_remedy(arguments, expected, text):
    result = lint(**arguments)
    assert said(result) == {expected}
    finding = only(result, expected[0])
    assert text in finding.message + finding.help


@pytest.mark.parametrize(("release", "session"), [("2.3.0", "fails"), ("2.4.0", "ok")])
def test_offline_memhandle_needs_a_recent_release(release, session):
    options = pairs("enable_htp_shared_memory_allocator=1")
    result = lint(ep_options=options, session_options=COMPILE, runtime_version=release)
    assert result.placement.session == session


_VALUES = st.text(max_size=6) | st.sampled_from(["0", "1", "60,69", ",", "-1", "9" * 30, "²", "gpu", "88"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*(st.dictionaries(st.sampled_from(sorted(keys)) | st.text(max_size=4), _VALUES) for keys in OPTIONS.values()))
def test_any_options_can_be_reviewed(provider, session, run):
    for flaw in review_options(make_target(ep_options=provider, session_options=session, run_options=run)):
        assert flaw.message
        assert flaw.remedy
