"""What an ONNX op means, whatever its opset or spelling. Knows nothing of QNN."""
