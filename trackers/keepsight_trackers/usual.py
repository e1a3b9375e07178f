"""What a target's peak usually is, since peaks differ more between targets than between seen and hidden."""

RATE, LEAST = 0.05, 1e-6


class Usual:
    """A running mean of the peaks at which a target was seen."""

    def __init__(self, first: float, rate: float = RATE) -> None:
        self._rate = rate
        self.peak, self.count = max(first, LEAST), 1

    def add(self, peak: float) -> None:
        """One more sighting."""
        self.count += 1
        self.peak += max(1 / self.count, self._rate) * (max(peak, LEAST) - self.peak)

    def share(self, peak: float) -> float:
        """0 for no peak, and 1 from the usual one up."""
        return min(max(peak / self.peak, 0.0), 1.0)
