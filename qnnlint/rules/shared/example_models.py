"""Models that several rules use as examples."""

PLAIN_MODEL = """
plain (float[1,8] x) => (float[1,8] y) {
  y = Sigmoid(x)
}
"""

COMPILED_MODEL = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1],
 metadata_props: ["ep_compatibility_info.QNNExecutionProvider": "v2:6:2.51.0:5.51.0:0:69:0:0"]>
compiled_for_sm8750 (float[1,8] x) => (float[1,8] y) {
  y = com.microsoft.EPContext<source = "QNN", embed_mode = 0, ep_cache_context = "model_qnn.bin">(x)
}
"""

ISLAND_MODEL = """
island (float[1,8] x) => (float[1,8] y) {
  a = Sigmoid(x)
  y = Hardmax(a)
}
"""

LOOP_MODEL = """
repeat (float[1,8] x, int64 steps) => (float[1,8] y) {
  y = Loop(steps, "", x) <body = step (int64 i, bool go, float[1,8] h) => (bool again, float[1,8] next) {
    again = Identity(go)
    next = Tanh(h)
  }>
}
"""
