"""Does once, in the zygote, the lazy work that every trial would repeat. A cold run lists what it had to do.

Only pure functions of a library's own classes qualify, so that doing them early changes nothing but the time.
"""

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any

from . import imports

_SCHEMA = "schema"
_HINTS = "._utils._transform"  # where the OpenAI, Anthropic, Groq and similar SDKs cache their requests' type hints


def work_done() -> Iterator[tuple[str, str, str]]:
    """Yields the lazy work that this process has done: its kind, then the module and the name of its class."""
    pydantic = sys.modules.get("pydantic.main")
    if pydantic:
        models = [pydantic.BaseModel]
        for model in models:
            models += type.__subclasses__(model)
            if vars(model).get("__pydantic_complete__") and model.model_config.get("defer_build"):
                yield _SCHEMA, model.__module__, model.__qualname__
    for name, module in list(sys.modules.items()):
        if name.endswith(_HINTS):
            for key in gc.get_referents(getattr(module, "get_type_hints", None)):
                if isinstance(key, tuple) and key and isinstance(key[0], type):
                    yield name, key[0].__module__, key[0].__qualname__


def warm_caches(work: list[list[str]]) -> None:
    """Does the work that `work_done` listed in a cold run, for the classes of installed libraries."""
    for kind, module, name in work:
        with contextlib.suppress(Exception):  # the trial will do it, and meet the same error
            if imports.source(sys.modules[module].__file__ or "") == "installed":
                subject: Any = vars(sys.modules[module])[name]
                if kind == _SCHEMA:
                    subject.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
                else:
                    sys.modules[kind].get_type_hints(subject, include_extras=True)
    platform = sys.modules.get("platform")
    if platform:
        platform.platform()  # SDKs put it in a header, and it starts a process
