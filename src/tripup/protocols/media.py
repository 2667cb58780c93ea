"""Converts images and PDF files from one protocol's parts to another's."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tripup.core.neutral import Opaque
from tripup.protocols.gemini_parts import camel_keys
from tripup.protocols.loose_json import Json, as_dict, as_str
from tripup.protocols.parts import native, opaque

_PDF = "application/pdf"
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # what every provider takes
_DATA_URL = re.compile(r"data:([\w/.+-]+)[^,]*;base64,")
_PUBLIC_URL = re.compile(r"https?://(?!generativelanguage\.googleapis\.com/)")
_STANDARD_BASE64 = str.maketrans("-_", "+/")  # Gemini's SDK uses the URL-safe alphabet, which the others refuse


class Media(NamedTuple):
    """An image or a file, given as its data or as a public link."""

    mime: str
    data: str = ""  # base64
    link: str = ""

    @property
    def url(self) -> str:
        """The link, or else the data as a data URL."""
        return self.link or f"data:{self.mime};base64,{self.data}"


def _from_url(url: str, mime: str = "") -> Media:
    """Reads a data URL or a link. A link that only its own provider can open gives media with no content."""
    found = _DATA_URL.match(url)
    if found:
        return Media(found[1], url[found.end() :])
    mime = mime or _guess_image_type(url)
    if _PUBLIC_URL.match(url):
        return Media(mime, link=url)
    return Media(mime)


def _guess_image_type(url: str) -> str:
    suffix = url.partition("?")[0].rpartition(".")[2].lower()
    mime = f"image/{suffix}"
    if mime in _IMAGES:
        return mime
    return "image/jpeg"


def _read(part: Opaque) -> Media | None:
    block = native(part)
    match part.dialect, part.kind:
        case "openai-chat", "image_url":
            return _from_url(as_str(block.get("image_url")) or as_str(as_dict(block.get("image_url")).get("url")))
        case "openai-chat", "file":
            return _from_url(as_str(as_dict(block.get("file")).get("file_data")))
        case "openai-responses", "input_image":
            return _from_url(as_str(block.get("image_url")))
        case "openai-responses", "input_file":
            return _from_url(as_str(block.get("file_data") or block.get("file_url")), _PDF)
        case "anthropic", "image" | "document":
            source = as_dict(block.get("source"))
            if source.get("type") == "base64":
                return Media(as_str(source.get("media_type")), as_str(source.get("data")))
            return _from_url(as_str(source.get("url")), _PDF if part.kind == "document" else "")
        case "gemini", "inlineData":
            blob = camel_keys(block.get("inlineData"))
            return Media(as_str(blob.get("mimeType")), as_str(blob.get("data")).translate(_STANDARD_BASE64))
        case "gemini", "fileData":
            file = camel_keys(block.get("fileData"))
            return _from_url(as_str(file.get("fileUri")), as_str(file.get("mimeType")))
        case "gemini-interactions", "image" | "document":
            mime = as_str(block.get("mime_type"))
            if block.get("uri"):
                return _from_url(as_str(block["uri"]), mime or (_PDF if part.kind == "document" else ""))
            return Media(mime, as_str(block.get("data")).translate(_STANDARD_BASE64))
    return None


def _for_chat(media: Media) -> Json | None:
    if media.mime != _PDF:
        return {"type": "image_url", "image_url": {"url": media.url}}
    if media.link:
        return None
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": media.url}}


def _for_responses(media: Media) -> Json:
    if media.mime != _PDF:
        return {"type": "input_image", "image_url": media.url, "detail": "auto"}
    if media.link:
        return {"type": "input_file", "file_url": media.link}
    return {"type": "input_file", "filename": "document.pdf", "file_data": media.url}


def _for_anthropic(media: Media) -> Json:
    kind = "document" if media.mime == _PDF else "image"
    if media.link:
        return {"type": kind, "source": {"type": "url", "url": media.link}}
    return {"type": kind, "source": {"type": "base64", "media_type": media.mime, "data": media.data}}


def _for_gemini(media: Media) -> Json:
    if media.link:
        return {"fileData": {"mimeType": media.mime, "fileUri": media.link}}
    return {"inlineData": {"mimeType": media.mime, "data": media.data}}


def _for_interactions(media: Media) -> Json:
    kind = "document" if media.mime == _PDF else "image"
    if media.link:
        return {"type": kind, "mime_type": media.mime, "uri": media.link}
    return {"type": kind, "mime_type": media.mime, "data": media.data}


_WRITERS: dict[str, Callable[[Media], Json | None]] = {
    "openai-chat": _for_chat,
    "openai-responses": _for_responses,
    "anthropic": _for_anthropic,
    "gemini": _for_gemini,
    "gemini-interactions": _for_interactions,
}


def convert(part: Opaque, protocol: str) -> Opaque | None:
    """Returns the same image or PDF file as a part of another protocol.

    Returns None for any other part, for a file that a provider holds, and where the protocol cannot take it.
    """
    media = _read(part)
    if not media or not (media.data or media.link):
        return None
    if media.mime not in (*_IMAGES, _PDF) or protocol not in _WRITERS:
        return None
    block = _WRITERS[protocol](media)
    if not block:
        return None
    return opaque(block.get("type") or min(block), protocol, block)
