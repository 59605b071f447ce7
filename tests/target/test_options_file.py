import json
from pathlib import Path

import pytest

from qnnlint.errors import UsageError
from qnnlint.target.options_file import FileOptions, read_options


def _on_qnn(**options):
    return {"provider_options": [{"qnn": options}]}


PIPELINE = {
    "model": {
        "decoder": {
            "session_options": {"log_id": "genai", "provider_options": []},
            "pipeline": [
                {
                    "embedding": {"filename": "embedding.onnx"},
                    "prompt": {
                        "filename": "stages\\prompt.onnx",
                        "session_options": {
                            "intra_op_num_threads": 2,
                            "ep.share_ep_contexts": "1",
                            "config_entries": {"session.intra_op.allow_spinning": 0},
                            **_on_qnn(soc_model=60, htp_performance_mode="burst"),
                        },
                        "run_options": {"qnn.htp_perf_mode_post_run": "power_saver"},
                    },
                    "token": {
                        "filename": "token.onnx",
                        "session_options": _on_qnn(htp_performance_mode="balanced", vtcm_mb="8"),
                    },
                }
            ],
        }
    },
    "search": {"max_length": 4096},
}


@pytest.fixture
def write(tmp_path):
    def write(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        (path := tmp_path / "genai_config.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_model_picks_its_stage(write, encoding):
    assert read_options(write(PIPELINE, encoding), Path("build/prompt.onnx")) == FileOptions(
        {"soc_model": "60", "htp_performance_mode": "burst"},
        {"ep.share_ep_contexts": "1", "session.intra_op.allow_spinning": "0"},
        {"qnn.htp_perf_mode_post_run": "power_saver"},
    )


def test_stages_are_merged_for_any_other_model(write):
    options = read_options(write(PIPELINE), Path("source.onnx")).ep_options
    assert options == {"soc_model": "60", "vtcm_mb": "8"}  # the stages disagree on the performance mode


def test_a_stage_inherits_the_decoders_options(write):
    session = {"provider_options": [{"cuda": {}}, {"QNN": {"soc_model": "69", "device_filtering_options": {}}}]}
    config = {"model": {"decoder": {"session_options": session, "pipeline": [{"a": {"filename": "a.onnx"}}]}}}
    assert read_options(write(config), Path("a.onnx")).ep_options == {"soc_model": "69"}


def test_genai_keeps_its_own_keys_and_always_shares_contexts(write):
    session = _on_qnn(genie_model="true", device_filtering_options={"hardware_device_type": "GPU"})
    options = read_options(write({"model": {"decoder": {"filename": "a.onnx", "session_options": session}}}))
    assert options == FileOptions({"backend_type": "gpu"}, {"ep.share_ep_contexts": "1"}, {})


@pytest.mark.parametrize(("inherits", "inherited"), [(True, {"soc_model": "69"}), (False, {})])
def test_a_stage_with_its_own_options_inherits_only_if_it_asks(write, inherits, inherited):
    stage = {"filename": "a.onnx", "inherit_session_options": inherits, "session_options": _on_qnn(vtcm_mb="4")}
    decoder = {"session_options": _on_qnn(soc_model="69", vtcm_mb="8"), "pipeline": [{"a": stage}]}
    options = read_options(write({"model": {"decoder": decoder}}), Path("a.onnx"))
    assert options.ep_options == {**inherited, "vtcm_mb": "4"}


def test_a_flat_object_is_split_by_prefix(write):
    text = '{"soc_model": 60.0, "extended_udma": true, "ep.context_enable": 1, "qnn.htp_perf_mode": "burst", "a": null}'
    assert read_options(write(text)) == FileOptions(
        {"soc_model": "60", "extended_udma": "true"}, {"ep.context_enable": "1"}, {"qnn.htp_perf_mode": "burst"}
    )


def test_an_object_of_sections(write):
    sections = {"provider_options": {"soc_model": "57"}, "session_options": {"ep.context_enable": "1"}}
    assert read_options(write(sections)) == FileOptions({"soc_model": "57"}, {"ep.context_enable": "1"}, {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('{\n"soc_model": 60\n"vtcm_mb": 8}', r"json:3:1: not valid JSON"),
        ('{"soc_model": 60,}', "comma"),
        ('// chip\n{"soc_model": 60}', "comments"),
        ("[]", "JSON object"),
        ("[" * 100_000, "not valid JSON"),
        ({"soc_model": [60, 69]}, "`soc_model`.* string or a number"),
        ({"ep_options": {}, "soc_model": 60}, "`soc_model` must go inside"),
        ({"model": {"decoder": {"session_options": {"provider_options": [{"cuda": {}}]}}}}, "names the QNN provider"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(write, content, cause):
    with pytest.raises(UsageError, match=f"genai_config.*{cause}"):
        read_options(write(content))
