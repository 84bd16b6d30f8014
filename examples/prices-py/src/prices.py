"""An example with a bug to fix. See docs/guides/agent.md."""


def discounted(price: float, percent: float) -> float:
    return price - percent
