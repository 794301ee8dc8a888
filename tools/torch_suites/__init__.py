"""Runs folders of unittest files through torch_npu, unchanged, and says whose each failure is."""
