"""The keepsight server: gRPC transport, sessions, scheduling, workers and metrics."""
