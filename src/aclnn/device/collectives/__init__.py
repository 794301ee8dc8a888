"""HCCL: communicators, and the commands by which their ranks exchange data."""

ROOT_INFO_BYTES = 4108
