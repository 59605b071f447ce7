version: 1
soc: [x-elite, 8-gen-3]
runtime-version: 2.7.0
dims: {batch: 1}
ep-options:
  htp_performance_mode: burst
input-ranges: [-4, 4]
max-partitions: 2
fail-on: note
baseline: baseline.json
exclude: ['.\models\scratch\']
ignore:
  - many-partitions
  - op-type: Cosh
    reason: runs once per request
overrides:
  - paths: ["models/gpu/**.onnxtxt"]
    target: qnn-gpu
    soc: 60
