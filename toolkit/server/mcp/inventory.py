"""What each language's sandbox has, for the usage guide: its version and its search paths."""

from toolkit.server.config import Config


async def take(config: Config) -> list[str]:
    return [each.title for each in config.runtimes]
