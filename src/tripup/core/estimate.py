"""What a plan is expected to send to the model."""

from msgspec import Struct

from tripup.core.text import count

CHARACTERS_PER_TOKEN = 4  # roughly


class Estimate(Struct, frozen=True):
    """The calls and tokens that some trials are expected to send to the model, beyond what is recorded."""

    calls: int | float = 0
    tokens: int | float = 0  # in and out
    output_tokens: int | float = 0
    price: float | None = None  # of `tokens`, in US dollars at list prices; None where the model is not known
    judge_tokens: int | float = 0  # more, if a model reads the answers

    def __add__(self, other: "Estimate") -> "Estimate":
        prices = [one.price for one in (self, other) if one.tokens]
        return Estimate(
            calls=self.calls + other.calls,
            tokens=self.tokens + other.tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            price=sum(filter(None, prices)) if prices and None not in prices else None,
            judge_tokens=self.judge_tokens + other.judge_tokens,
        )

    def times(self, factor: float) -> "Estimate":
        """Returns this estimate of the agent's calls, multiplied."""
        return Estimate(self.calls * factor, self.tokens * factor, self.output_tokens * factor)

    @property
    def line(self) -> str:
        """The estimate in one line, for the console."""
        if not self.calls:
            return "no call to the model"
        text = f"about {count(round(self.calls), 'model call')} and {_rounded(self.tokens):,} tokens"
        if self.price is not None:
            text += f", ${max(self.price, 0.01):,.2f} at list prices"
        if self.judge_tokens:
            text += f"; the judge may add {_rounded(self.judge_tokens):,} tokens"
        return text


def _rounded(tokens: float) -> int:
    """Returns the number to two significant digits."""
    return int(float(f"{tokens:.2g}"))
