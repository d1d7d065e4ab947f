"""Models as directories: a JSON card, and networks as ONNX. Nothing here needs torch, and nothing is unpickled."""
