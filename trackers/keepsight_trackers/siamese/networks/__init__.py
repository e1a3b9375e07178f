"""The networks. Those with published weights name their layers as the checkpoints do."""
