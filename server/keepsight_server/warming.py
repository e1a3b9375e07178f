"""Which configurations a worker runs once, so that no frame waits for weights or a compiler."""

from collections.abc import Sequence

from keepsight_trackers import TRACKERS, Config, configure


def at_start(names: Sequence[str] | None) -> list[Config]:
    """The trackers named or, with None, all that need no download."""
    if names is not None:
        return [configure(name) for name in names]
    return [config for config in map(configure, TRACKERS) if all(each.local() for each in config.options.weights)]


def stand_in(config: Config) -> Config:
    """The tracker's defaults, since a client's options could make warming take a minute, but with the same weights."""
    options = config.options
    for name, default in configure(config.name).options:
        if (plainer := options.model_copy(update={name: default})).weights == options.weights:
            options = plainer
    return Config(config.name, options)
