"""HCCL: communicators, and the commands by which their ranks exchange data."""
