"""The Python entry points, and the exchange of arrays with NumPy, PyTorch and DLPack."""
