"""Operators that communicate, which CANN calls MC2. They run only through the C libraries, on a communicator."""
