"""The `[explore]` table of tripup.toml."""

from typing import Annotated

from msgspec import Meta, Struct

Chance = Annotated[float, Meta(ge=0, le=0.95)]


class ProfileConfig(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A profile of background failure: which faults there are, and how they cluster."""

    faults: dict[str, Annotated[float, Meta(gt=0, lt=1e9)]]  # the weight of each, by its name or a spec with options
    burst: Chance = 0.0  # the chance that a target's next call fails as its last one did
    cascade: Chance = 0.0  # the chance that a failure spreads to the next call of another target

    def __post_init__(self) -> None:
        if not self.faults:
            raise ValueError("a profile needs faults, such as faults = { rate-limit = 3, timeout = 1 }")


class ExploreConfig(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[explore]` table."""

    paraphrase: str = ""  # the PROVIDER:MODEL that rewords tasks
    profiles: dict[str, ProfileConfig] = {}
