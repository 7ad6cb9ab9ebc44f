"""A model and its steps as a file, ONNX, C or LIBSVM's text; and migrations. Internal."""
