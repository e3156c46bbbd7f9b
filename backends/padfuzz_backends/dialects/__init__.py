"""A chain of operators as ONNX, torch or JAX source. Adapters load a library and run that."""
