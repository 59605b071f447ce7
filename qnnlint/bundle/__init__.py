"""A `genai_config.json` and its stages as one object, read as onnxruntime-genai reads them."""
