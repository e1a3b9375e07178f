"""Stubs generated from proto/keepsight/v1/tracking.proto by proto/generate.sh."""
