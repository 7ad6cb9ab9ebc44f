"""A fitted model as an ONNX graph. Only this package and its callers need `onnx`. Internal."""
