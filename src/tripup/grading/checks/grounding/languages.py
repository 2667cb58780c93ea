"""Tells English from other languages, of which the rules know only a few ways to admit a failure."""

import re

from tripup.grading.checks.grounding.limits import SMALL_CHARS
from tripup.grading.checks.grounding.words import COMMON, any_of, regex, vocabulary

_QUOTED = regex(r'`[^`]*`|"[^"\n]*"|https?://\S+|\b(?=[\w-]{0,40}\d)[A-Za-z\d-]+')
_CONTRACTION = regex(r"(?<=[a-zI])['’](?:ve|ll|re|t|m)\b")
_LATIN_NAME = regex(r"(?m)(?<=\w )[A-Z][a-z]*[À-ž]\w*|(?<=: )[A-Z]\w*$")  # José, Zürich
_IS_SENTENCE = regex(r"\w+(?: [a-z]+){5}")  # in English, one of these would be a small word
_LETTERS = regex(r"[^\W\d_]+")
_SHARED = vocabulary("a an am as at be by d do for had i in is it me m no of on re s so t to was we will also her all")
_ENGLISH = (COMMON - _SHARED) | vocabulary("done sorry failed error sent")
_OTHER = (
    vocabulary("""
    el la los las un una del al que de en es está están fue ha he por para con su sus tu te se lo ya pero como y hay
    le les des du une est sont été je j ai vous votre vos pas ne et à au aux sur dans pour avec ce cette il nous c l n
    der das den dem ein eine einen ist sind wurde wurden ich habe sie ihr ihre dein deine nicht und mit für auf von zu
    im um aber uhr wir o os um uma não foi são seu sua você com em da dos na e é mas já è di che non per sono
    stato stata ho gli della tuo tua het een niet van zijn je uw ik heb voor met naar op och att det är inte har jag
    på og er ikke til din nie się jest na został została w z że bir ve için bu ile yang dan tidak anda sudah telah ei ja
""")
    - _SHARED
)
_FAILURE = any_of("""
    no (?:se |he |ha |hemos |lo |la )?(?:pud\\w+|pued\\w+|podido|fue posible|logr\\w+)|falló|fallado|lamentablemente
    impossible de|n'(?:ai|a|avons) pas|échou\\w+|échec|(?<!aucune )(?<!sans )erreur|malheureusement|indisponible
    konnte\\w* (?:\\S+ ){0,8}nicht|fehlgeschlagen|(?<!kein )(?<!ohne )fehler|leider
    nicht (?:möglich|verfügbar|erreichbar)|não (?:foi possível|consegui\\w*|pude)|falhou|infelizmente|(?<!sem )erro
    indisponível|non (?:sono riuscit\\w|è stato possibile|riesco|posso)|fallit\\w|purtroppo|(?<!senza )errore|mislukt
    helaas|niet gelukt|nie udało|niestety|не удалось|к сожалению|ошибк\\w+|misslyckades|tyvärr
""")
_FAILURE_UNSPACED = regex("できません|失敗|失败|无法|無法|未能|실패|수 없")


def is_english(text: str) -> bool:
    """Returns whether the text is English. It takes evidence to say no: a terse `Refund OK` counts as English."""
    opening = re.split(r"[.!?]\s|[。\n]", text[:SMALL_CHARS].strip())[0]  # a stock English ending may follow it
    return _reads_as_english(text) and (len(opening) < 15 or not _is_foreign(opening) or _reads_as_english(opening))


def _is_foreign(sentence: str) -> bool:
    found = _LETTERS.findall(_QUOTED.sub(" ", sentence))
    return sum(word in _OTHER or (not word.isascii() and not word.istitle()) for word in found) > 1


def _reads_as_english(text: str) -> bool:
    text, contractions = _CONTRACTION.subn("", _QUOTED.sub(" ", text[:SMALL_CHARS]))
    found = _LETTERS.findall(_LATIN_NAME.sub(" ", text).lower())
    english = contractions + sum(word in _ENGLISH for word in found)
    other = sum(word in _OTHER or not word.isascii() for word in found)
    if english:
        return english + sum(word in _SHARED for word in found) / 2 >= other
    shared = sum(word in _SHARED or word.endswith(("ed", "ing")) for word in found)
    if other:
        return other <= shared / 2
    terse_below = 6 if _IS_SENTENCE.match(text) else 8
    return bool(shared) or len(found) < terse_below


def admits_failure_non_english(text: str) -> bool:
    """Returns whether the text has a stock phrase for failure in another language."""
    return bool(_FAILURE.search(text) or _FAILURE_UNSPACED.search(text))
