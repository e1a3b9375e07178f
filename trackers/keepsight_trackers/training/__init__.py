"""Training the bundled network, and the encoders that join dropout passes."""
