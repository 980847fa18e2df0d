"""A user's method, as written for the first release, with a setting named `version`."""

import engine


class Config(engine.Config):
    version: int = 2


def train(config: Config, run: engine.Run):
    run.report({"score": config.version})
