"""What ONNX Runtime does around any provider: loading, simplification, layout and CPU kernels."""
