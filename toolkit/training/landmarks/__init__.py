"""Conversion of MediaPipe's TFLite models to the ONNX files that the preprocess stage runs."""
