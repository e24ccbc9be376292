"""The streaming model, preprocessing included, as one ONNX graph."""
