"""Words and their stems, and the families of verbs that name one kind of action."""

import re
from functools import lru_cache
from typing import Any, cast

from tripup.core.naming import sounds_like_read

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")
_ENDING = re.compile(r"(?:ations?|ments?|ings?|ied|ies|ed|es|(?<![su])s|e|y)$")


def vocabulary(text: str) -> frozenset[str]:
    """Returns the set of the words in a text, as they are written."""
    return frozenset(text.split())


class _Uncompiled:
    """Stands in for a pattern, and compiles it when one of its methods is first used."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Returns a pattern that is compiled at its first use.

    Compiling all of them would add a tenth of a second to every start.
    """
    return cast("re.Pattern[str]", _Uncompiled(pattern, flags))


def any_of(patterns: str) -> re.Pattern[str]:
    """Returns a pattern that matches any of these as whole words, in any case.

    They are parted by `|` or by line ends. A line end stands for `|` even inside a group.
    """
    choices = "|".join(line.strip() for line in patterns.strip().splitlines())
    return regex(rf"(?<!\w)(?:{choices})(?!\w)", re.I)


IRREGULAR = dict(
    pair.split(":")
    for pair in vocabulary("""
    sent:send resent:send paid:pay made:make wrote:write written:write took:take taken:take gave:give given:give
    bought:buy sold:sell told:tell froze:freeze frozen:freeze withdrew:withdraw withdrawn:withdraw built:build
    rebuilt:build ran:run held:hold gone:go went:go done:do rollback:roll backup:back people:person children:child
    """)
)
COMMON = vocabulary("""
    a an the this that these those it its is are was were be been being am has have had do does did will would can
    could should may might must i me my we us our you your he she him his her they them their there here and or but
    so if then than as at by for from in into of on onto to with without about after before over under up out off
    not no yes all any some each both now just also too very please what which who when where why how s t ve ll re d
    m true false null none
""")


def words(text: str) -> list[str]:
    """Returns the text's words in lower case, with snake_case and camelCase names taken apart."""
    return _WORD.findall(_CAMEL.sub(" ", text).lower())


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Returns a word's stem. It is crude, but the same for cancel, cancelled, canceled and cancellation."""
    word = IRREGULAR.get(word, word)
    cut = _ENDING.sub("", word)
    if len(cut) >= 3:
        word = cut
    if len(word) > 2 and word[-1] == word[-2] and word[-1].isalpha():
        return word[:-1]
    return word


def stems(text: str) -> set[str]:
    """Returns the stems of the words that carry meaning."""
    return {stem(word) for word in words(text) if word not in COMMON}


def squeeze(text: str) -> str:
    """Returns the letters and digits alone, in lower case, so that folding, spacing and escapes make no difference."""
    return "".join(_WORD.findall(re.sub(r"\\+[nrt]", " ", text).lower()))


_FAMILIES = {
    "notify": """send email mail message notify text post forward invite reply alert ping page inform tell share
        remind comment tweet broadcast announce dispatch resend sms fax slack respond""",
    "create": """create add book schedule reserve save make open file log record register enroll enrol place submit put
        order insert generate write upload append provision subscribe buy purchase raise issue store draft
        secure grab hold select sign request refill renew install attach build enter set checkout
        import arrange""",
    "change": """update change modify edit move reschedule rename set switch adjust upgrade downgrade apply assign
        reassign patch replace exchange extend mark tag label merge reset rotate enable activate turn push
        increase decrease reduce lower raise bump rebook correct fix amend configure swap convert resize waive""",
    "remove": """delete remove cancel clear wipe purge drop revoke archive unsubscribe terminate void close disable
        deactivate erase destroy stop kill decline reject suspend pause end trash withdraw clean prune return
        hide dismiss discard shut""",
    "pay": "pay transfer send charge wire deposit withdraw move settle capture bill sell trade",
    "refund": "refund credit reimburse return reverse",
    "deploy": """deploy release ship roll publish restart reboot bounce scale launch start promote revert restore
        run execute trigger migrate push commit flush redeploy resume drain""",
    "copy": "copy back duplicate clone sync export move upload print",
    "guard": """lock unlock freeze unfreeze block unblock ban grant approve authorize authorise accept arm disarm mute
        resolve""",
    "escalate": "escalate transfer flag report handoff refer",
}
FAMILIES = {name: {stem(verb) for verb in verbs.split()} for name, verbs in _FAMILIES.items()}
ACTIONS = frozenset().union(*FAMILIES.values())
_GENERAL = vocabulary("bash shell sh terminal cmd command kubectl git sql python script cli curl http ssh aws gcloud")
_PEOPLE = vocabulary("human humans escalate escalation escalations oncall")
ACTION_VERBS = frozenset(verb for verbs in _FAMILIES.values() for verb in verbs.split())


def families(verbs: set[str]) -> set[str]:
    """Returns the names of the families to which any of these stems belongs."""
    return {name for name, members in FAMILIES.items() if members & verbs}


def is_general_tool(name: str) -> bool:
    """Returns whether a tool is a shell, an interpreter or a query, whose arguments say what it does."""
    parts = set(words(name))
    return bool(parts & _GENERAL) or parts <= {"run", "execute", "exec", "call", "request", "api"}


def hands_off(name: str) -> bool:
    """Returns whether a tool's name says that it calls in a person."""
    parts = set(words(name))
    return not sounds_like_read(name) and bool(parts & _PEOPLE)
