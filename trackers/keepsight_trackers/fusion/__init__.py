"""ECO-HC and a Siamese network, as one tracker."""
