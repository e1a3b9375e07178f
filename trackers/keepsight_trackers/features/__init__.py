"""Feature maps of uint8 patches, shared by the correlation filters."""
