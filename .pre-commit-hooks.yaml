- id: qnnlint
  name: qnnlint
  description: Lint ONNX models for Qualcomm Snapdragon
  entry: qnnlint --owners
  language: python
  # By name, since `types: [binary]` would skip a Git LFS pointer in silence.
  files: '(?i)(\.onnx(txt|text|json|[._]data)?|\.bin|(^|/)genai_config\.json)$'
  require_serial: true
