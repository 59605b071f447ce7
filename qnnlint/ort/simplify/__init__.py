"""What ONNX Runtime does to a graph before the provider sees it."""
