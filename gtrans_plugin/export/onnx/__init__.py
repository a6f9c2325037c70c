"""`--format onnx`: a Transformer and its beam search as one graph of standard operators.

The graph is written node by node from the weights, so it does not depend on any exporter of torch's.
"""
