"""Says which values are secrets, by their names, their places and their shapes."""

import base64
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from tripup.core.naming import name_words
from tripup.store.recording.secret_forms import encoded

SHORTEST = 8  # anything shorter is a dummy, and hiding it would eat ordinary words
_SHORTEST_RANDOM = 16
_LONGEST_NAME = 64


class Found(NamedTuple):
    """A secret, and the name that it stood under."""

    name: str
    value: str


class _Holds(Enum):
    """What a name says of its value."""

    NOTHING = 0
    MAYBE_A_KEY = 1  # if it looks random
    KEY = 2  # unless it is a plain word
    PASSWORD = 3  # which may be a plain word


# These match a name in snake case.
_PASSWORD_NAME = re.compile(r"(password|passwd|passphrase|(?<!old)pwd|secret|(^|_|db|pg|ssh)pass|(^|_)pw)$")
_KEY_NAME = re.compile(
    r"(api|secret|private|access|signing|encryption|master|license|subscription|account|application|auth)_?key$"
    r"|(api|secret|private|access|refresh|(^|_)id|auth|session|bearer|security|bot|personal)_?token$"
    r"|secret_?key_?base$|authorization$"
)
_MAYBE_NAME = re.compile(r"token$|(^|_)(auth|jwt|bearer|credentials?|cookie)$")
# Settings and headers hold few ids of records, so more of their names count than a body's do.
_MAYBE_SETTING = re.compile(r"(^|_)(keys?|tokens?|secrets?|pat|salt|creds|passwords?|apikey)(_|$)")
_HOLDS_NO_SECRET = re.compile(
    r"idempoten|dedup|rate_?limit|pag(e|ing|ination)(_|token)|cursor|continuation|public|publishable"
    r"|(^|_)(next|prev|previous|sync|delta|resume|start|starting|client|request|change|lock|task)_?token$"
    r"|(^|_)(card|payment|source|file|folder|doc|node)_token$"
    r"|(^|_)(sort|partition|primary|foreign|cache|row|object|project|issue|routing|websocket|gpg)_key$"
    r"|_(file|path|dir|name|id|arn|url|uri|endpoint|header|type|version|hash|sock|address|fingerprint)$"
)
_OTHER_PASS = re.compile(r"(^|_)(first|second|last|multi|render|boarding|day|season)_pass$")
_ABOUT_PAGES = re.compile(rb"pag(e|ing|ination)|cursor|next|continuation|has_?more", re.IGNORECASE)

_WORDS = re.compile(r"[a-z]{2,12}([_-][a-z]{2,12}|[A-Z][a-z]{1,11})?|[A-Z]{2,12}")
_ORDINARY_WORDS = re.compile(
    r"postgres(ql)?|password|changeme|required|optional|disabled|redacted|undefined|localhost|database|keychain|\W+",
    re.IGNORECASE,
)
_PATH = re.compile(
    r"(~|\.\.?|\$\{?[A-Z_]+\}?|/([a-z._-]{2,}|Users|Library|Volumes))/.*|/[a-z_-]+|[A-Za-z]:\\.*"
    r"|.*\.(pem|key|json|txt|p12|pfx|crt|pub|ya?ml|toml|env)"
)
_STANDS_FOR_A_VALUE = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$?\{.*\}|\$\(.*\)|<.*>|%\(?\w+(%|\)s)|\w+://.*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CHANGE_OF_KIND = re.compile(r"\d(?=[A-Za-z])|[a-z](?=[A-Z])")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")

# Each pattern over a body begins with a fixed character, so that most of the body is skipped at the speed of C.
_NAME_END = rb"(?:key|ken|ret|ord|swd|pwd|ass|ase|ure|ial|als|ion|jwt|pid|uth|kie|rer)"  # of text in lower case
_BARE_VALUE = rb"""\\{0,3}["']?(?:bearer |basic |token )?(?P<bare>[^\s"'\\&,;<>(){}\[\]]{8,4096}+)"""
# The value is only looked ahead at, since it may hold other named values, as a URL or a description does.
_VALUE = rb"""(?=\s{0,80}+(?:"(?P<quoted>(?:[^"\\]++|\\.)*+)"|%s))""" % _BARE_VALUE
_AFTER_NAME = rb"""(?>(?<=\\".)(?<=%s...)|(?<=[^\\]["' ].)(?<=%s..)|(?<=[a-z].)(?<=%s.))""" % ((_NAME_END,) * 3)
_NAMED_VALUES = [re.compile(sign + _AFTER_NAME + _VALUE) for sign in (b":", b"=")]
_NAME_BEFORE = re.compile(rb"""\A[\\"' ]*([\w-]+)""")  # in reversed text
_IN_URL = re.compile(rb"""://([^/:@\s"\\]{0,100}+):([^/\s"\\]{1,200})@""")
_AT_WORD_START = rb"(?<=%(prefix)s)(?:(?<![\w+/-]%(prefix)s)|(?<=\\n%(prefix)s))"  # and so not by chance in base 64
_KEY_SHAPES = [
    re.compile(first + b"(?:%s)" % b"|".join(_AT_WORD_START % {b"prefix": prefix} for prefix in prefixes) + rest)
    for first, prefixes, rest in (
        (rb"-(?=[\w-]{16})", [b"sk-", b"xai-", b"(?:xox[a-z]|pplx)-", b"glpat-"], rb"[\w-]++"),
        (rb"_(?=[\w-]{16})", [b"(?:sk|rk|hf)_", b"(?:gh[pousr]|gsk|npm)_", b"whsec_", b"github_"], rb"[\w-]++"),
        (b"AIza", [b"AIza"], rb"[\w-]{30,}+"),
        (b"eyJ", [b"eyJ"], rb"[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    )
]
_SCHEME = re.compile(r"\A(?:Bearer|Basic|Token) ")
_KEY_PREFIX = re.compile(rb"\A[a-z]*")  # in reversed text
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----((?:[\w+/=\s]|\\++[nr/])++)-----END")
_WEBHOOK = re.compile(r"://.*/(?![a-z_-]+/?$)([\w-]{16,})/?$")  # the address is the key
_KEY_AS_USER = re.compile(r"://([\w-]{16,}):?@")
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")
_ASSIGNMENT = re.compile(r"(?:--[\w-]+=)??(-{0,2}[A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_HEADER_LINE = re.compile(r"(?:--[\w-]+=)?([A-Za-z][\w-]*): ?(.+)")

# Scenario ids are made without the values that the following rules find, and so these rules must never change.
_FIXED_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PAT)(_ID|_\d+)?$", re.IGNORECASE)
_FIXED_ANY_KEY = re.compile(r"(?!.*(API|SECRET|ACCESS|PRIVATE|AUTH|SIGN|CRYPT)).*_KEY", re.IGNORECASE)
_FIXED_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_FIXED_HEADER = re.compile(r"authorization|cookie|api-?key|subscription-key|access-key|token$|secret|^x-auth")
_FIXED_OTHER_HEADER = re.compile(r"idempoten|ratelimit|page|cursor|next|continuation")
_FIXED_FIELD = re.compile(
    r"(x[-_])?api[-_]?key|appid|(access|refresh|id|auth|session|bearer|authorization)[-_]?token|client[-_]?secret|"
    r"(client_)?assertion|password|secret(_?access)?(_?key)?|private_?key|x-amz-(signature|security-token|credential)",
    re.IGNORECASE,
)
_FIXED_QUERY = {"key", "token", "sig", "signature"}


def is_fixed_variable(name: str, value: str) -> bool:
    """Returns whether the fixed rules take a variable for one that holds a key, be it only a dummy."""
    return bool(value and _FIXED_VARIABLE.search(name)) and not value.startswith(("/", "~", "./", "$"))


def fixed_in_variable(name: str, value: str) -> str:
    """Returns the secret that the fixed rules find in a variable, or an empty text."""
    if is_fixed_variable(name, value):
        is_setting = _FIXED_ANY_KEY.fullmatch(name) and _WORDS.fullmatch(value)  # such as SORT_KEY=created_at
        return "" if is_setting else value
    found = _FIXED_IN_URL.search(value)
    if not found and "HOOK" in name.upper():
        found = _WEBHOOK.search(value)
    return found[1] if found else ""


@lru_cache(maxsize=512)
def is_fixed_header(name: str) -> bool:
    """Returns whether the fixed rules take a header of this name for a credential."""
    return _FIXED_HEADER.search(name.lower()) is not None and _FIXED_OTHER_HEADER.search(name.lower()) is None


@lru_cache(maxsize=4096)
def is_fixed_field(name: str) -> bool:
    """Returns whether the fixed rules take a field of this name for a secret."""
    return _FIXED_FIELD.fullmatch(name) is not None


def is_fixed_parameter(name: str, value: str) -> bool:
    """Returns whether the fixed rules take a parameter of a query or a form for a secret."""
    is_long = len(value) >= 20 and value.isascii() and " " not in value and "/" not in value
    return is_fixed_field(name) or (is_long and name.lower() in _FIXED_QUERY)


@lru_cache(maxsize=4096)
def _holds(name: str, is_setting: bool) -> _Holds:
    snake = "_".join(name_words(name))
    if _PASSWORD_NAME.search(snake) and not _OTHER_PASS.search(snake):
        return _Holds.PASSWORD
    if _KEY_NAME.search(snake):
        return _Holds.KEY
    if _HOLDS_NO_SECRET.search(snake):
        return _Holds.NOTHING
    if _MAYBE_NAME.search(snake) or (is_setting and _MAYBE_SETTING.search(snake)):
        return _Holds.MAYBE_A_KEY
    return _Holds.NOTHING


def _looks_random(value: str) -> bool:
    """Returns whether a value looks generated, unlike a word, a number or a name in code."""
    if " " in value or not any(map(str.isdigit, value)):
        return False
    if len(_CHANGE_OF_KIND.findall(value)) >= 3:
        return True
    return any(not run.isdigit() and not run.isalpha() for run in _LONG_RUN.findall(value))


def _could_be_secret(value: str) -> bool:
    """Returns False for a default, a path, and what only says where the value is."""
    is_other = _ORDINARY_WORDS.fullmatch(value) or _PATH.fullmatch(value) or _STANDS_FOR_A_VALUE.fullmatch(value)
    return len(value) >= SHORTEST and not is_other


def is_secret_setting(name: str, value: str) -> bool:
    """Returns whether the value of a variable, a flag or a header is a secret."""
    holds = _holds(name, True)
    if holds is _Holds.NOTHING or not _could_be_secret(value):
        return False
    if holds is _Holds.MAYBE_A_KEY:
        return len(value) >= _SHORTEST_RANDOM and _looks_random(value)
    return holds is _Holds.PASSWORD or not _WORDS.fullmatch(value)


def is_secret_field(name: str, value: str) -> bool:
    """Returns whether the value of a field in a request or a reply is a secret. Such fields also hold ids and prose."""
    holds = _holds(name, False)
    if holds is _Holds.NOTHING or not _could_be_secret(value):
        return False
    if holds is _Holds.MAYBE_A_KEY:
        return len(value) >= _SHORTEST_RANDOM and _looks_random(value) and not _UUID.fullmatch(value)
    return " " not in value and not _WORDS.fullmatch(value)


def is_ordinary_word(value: str) -> bool:
    """Returns whether a value is a word such as `required`, which a field named like a secret often holds."""
    return _ORDINARY_WORDS.fullmatch(value) is not None


@lru_cache(maxsize=512)
def is_secret_header(name: str) -> bool:
    """Returns whether a header of this name carries a credential."""
    return is_fixed_header(name) or _holds(name, False) in (_Holds.KEY, _Holds.PASSWORD)


@lru_cache(maxsize=512)
def may_hold_secret(header: str) -> bool:
    """Returns whether the value of a header of this name is worth looking at."""
    is_address = header.lower() in ("location", "link", "referer")
    return is_address or is_fixed_header(header) or _holds(header, True) is not _Holds.NOTHING


def fixed_in_header(name: str, value: str) -> Iterator[str]:
    """Yields the secrets that the fixed rules find in a header."""
    if not is_fixed_header(name):
        return
    if "cookie" in name.lower():
        pairs = value.split(";")
        if name.lower() == "set-cookie":
            pairs = pairs[:1]  # the rest are the cookie's attributes
        for pair in pairs:
            content = pair.partition("=")[2].strip()
            if any(map(str.isdigit, content)) or len(content) >= 16:  # not a preference such as lang=english
                yield content
    elif value.strip() and not value.startswith("AWS4-"):  # a signature holds no secret, and always differs
        yield value.split()[-1]


def in_header(name: str, value: str) -> Iterator[Found]:
    """Yields the secrets in a header."""
    for secret in fixed_in_header(name, value):
        if not _STANDS_FOR_A_VALUE.fullmatch(secret):
            yield from (Found(name, form) for form in (secret, unquote(secret.strip('"'))))
    scheme, _, credentials = value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            yield from _in_login(user, password)
    elif value.startswith("AWS4-"):
        return
    elif not credentials and is_secret_setting(name, value):
        yield Found(name, value)
    yield from in_text(encoded(value))


def _in_login(user: str, password: str) -> Iterator[Found]:
    """Yields the secret of a user's name and password. Some services take their key as the name."""
    if _could_be_secret(password):
        yield Found("password", password)
    elif len(user) >= _SHORTEST_RANDOM and _looks_random(user) and "@" not in user:
        yield Found("user", user)
    elif 0 < len(password) < SHORTEST and not password.isalpha() and password[0] not in "${<%*":
        yield Found("login", f"{user}:{password}")  # alone it is too short to be told from other text


def in_variable(name: str, value: str) -> Iterator[Found]:
    """Yields the secrets in a variable or a flag: its whole value, or parts such as the password in a URL."""
    if is_secret_setting(name, value):
        yield Found(name, value)
        parts = re.split(r"[\s,]+", value)  # a list of keys, or a key after its scheme
        yield from (Found(name, part) for part in parts if len(part) >= _SHORTEST_RANDOM and _looks_random(part))
    found = _KEY_AS_USER.search(value)
    if found and _looks_random(found[1]):
        yield Found(name, found[1])
    found = _WEBHOOK.search(value) if "hook" in f"{name} {value}".lower() else None
    if found and _looks_random(found[1]):
        yield Found(name, found[1])
    yield from in_text(encoded(value), is_setting=True)


def in_field(name: str, value: str) -> Iterator[Found]:
    """Yields the secrets in one of a call's arguments."""
    value = _SCHEME.sub("", value)
    if is_secret_field(name, value):
        yield Found(name, value)
    elif len(value) >= _SHORTEST_RANDOM:
        yield from in_text(encoded(value))


def in_command(words: Sequence[str]) -> Iterator[Found]:
    """Yields the secrets in a command's words, and in any script among them."""
    for before, word in pairwise(["", *words]):
        assignment = _ASSIGNMENT.fullmatch(word)
        header = _HEADER_LINE.fullmatch(word)
        if assignment:
            yield from in_variable(assignment[1], assignment[2])
        if header and may_hold_secret(header[1]) and header[2].count(" ") <= 1:
            yield from in_header(header[1], header[2])
        if before in ("-u", "--user", "--auth") and ":" in word:
            yield from _in_login(*word.split(":", 1))
        is_value = _FLAG.fullmatch(before) and not word.startswith("--") and word.count(" ") <= 1
        yield from in_variable(before if is_value else "", word)
        if " " in word and re.fullmatch(r"-[a-z]*c", before):
            yield from in_script(word)


def in_script(script: str) -> Iterator[Found]:
    """Yields the secrets in a line for the shell."""
    try:
        words = shlex.split(script)
    except ValueError:  # it is in another language
        words = script.split()
    return in_command([word.removesuffix(";") for word in words])


def in_text(data: bytes, is_setting: bool = False) -> Iterator[Found]:
    """Yields the secrets in any text: named values, passwords in URLs, and keys of well-known shapes.

    Outside a setting or a JSON field, a value must look random, since code and prose are full of `password=...`.
    """
    yield from _named_values(data, is_setting)
    for found in _IN_URL.finditer(data):
        user, password = (part.decode(errors="replace") for part in found.groups())
        if is_setting or not password.isalpha():
            for form in {password, unquote(password)}:
                yield from _in_login(user, form)
    for pattern in _KEY_SHAPES:
        for found in pattern.finditer(data):
            prefix = _before(_KEY_PREFIX, data, found.start())[0][::-1] if found[0][:1] in b"-_" else b""
            key = (prefix + found[0]).decode()
            if _looks_random(key):
                yield Found("key", key)
    for found in _PRIVATE_KEY.finditer(data):
        lines = re.split(r"\s+|\\+[nr]", found[1].decode())
        yield from (Found("private key", line.replace("\\", "")) for line in lines)


def _before(pattern: re.Pattern[bytes], data: bytes, position: int) -> re.Match[bytes]:
    """Matches a pattern backwards from a position. It must be sure to match."""
    found = pattern.match(data[max(0, position - _LONGEST_NAME) : position][::-1])
    assert found
    return found


def _named_values(data: bytes, is_setting: bool) -> Iterator[Found]:
    lower = data.lower()  # a pattern that ignores case is several times slower
    for found in chain.from_iterable(pattern.finditer(lower) for pattern in _NAMED_VALUES):
        raw = data[slice(*found.span("quoted" if found["quoted"] else "bare"))]
        if len(raw) < SHORTEST:
            continue
        start = found.start()
        name = _before(_NAME_BEFORE, data, start)[1][::-1].decode()
        if name.lower() == "token" and _ABOUT_PAGES.search(data, max(0, start - _LONGEST_NAME), start):
            continue
        value = _unescaped(raw) if found["quoted"] else raw.decode(errors="replace")
        is_assignment = data[start] == ord("=")
        if found["quoted"] and not is_assignment:
            if is_fixed_field(name) and not is_ordinary_word(value):
                yield Found(name, value)
            value = _SCHEME.sub("", value)
            if is_secret_field(name, value):
                yield Found(name, value)
            continue
        is_named_secret = is_secret_setting if is_setting or name.isupper() else is_secret_field
        if is_named_secret(name, value) and ((is_setting and is_assignment) or _looks_random(value)):
            yield from (Found(name, form) for form in (value, unquote(value)))


def _unescaped(raw: bytes) -> str:
    try:
        return msgspec.json.decode(b'"%s"' % raw, type=str)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return raw.decode(errors="replace")
