"""Spares each HTTP client the parsing of a whole CA bundle.

A bundle is split once into a folder with a file for each certificate, from which OpenSSL reads only the issuer that a
handshake needs. The same roots are trusted, and every client keeps a context of its own.
"""

import binascii
import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from .imports import after_import
from .patching import Function, replace

_SMALL_BUNDLE = 16_384  # bytes; about ten certificates
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", re.DOTALL)
# The text encoding of each ASN.1 string type, by its tag.
_ENCODINGS = {12: "utf-8", 19: "latin-1", 20: "latin-1", 22: "latin-1", 26: "latin-1", 28: "utf-32-be", 30: "utf-16-be"}
# DER tags.
_UTF8_STRING = 12
_SEQUENCE = 0x30
_SET = 0x31
_VERSION = 0xA0
_LONG_FORM = 0x80  # set in a length's first byte when its other bits count the bytes that hold the length
_SUBJECT_INDEX = 4  # after the serial number, the algorithm, the issuer and the validity


def install(scratch: str) -> None:
    """Patches `ssl`, once it is imported, to load large bundles from split copies that are kept in `scratch`."""
    after_import("ssl", lambda ssl: _patch(ssl, scratch))


def _patch(ssl: Any, scratch: str) -> None:
    load_for_real = ssl.SSLContext.load_verify_locations

    def load_split(context: Any, bundle: Any) -> bool:
        """Loads the bundle's split copy. Returns False if it has none."""
        folder = _folder_for(bundle, scratch)
        if folder:
            load_for_real(context, None, folder)
            vars(context).setdefault("_tripup_bundles", []).append(bundle)
        return bool(folder)

    def load(real: Function, context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if capath or cadata or not cafile or not load_split(context, cafile):
            real(context, cafile, capath, cadata)

    def load_defaults(real: Function, context: Any) -> None:
        paths = ssl.get_default_verify_paths()
        if not paths.cafile or not load_split(context, paths.cafile):
            real(context)
            return
        folders = os.environ.get(paths.openssl_capath_env, paths.openssl_capath)
        if folders:
            load_for_real(context, None, folders)

    def list_roots(real: Function, context: Any, *arguments: Any, **keywords: Any) -> Any:
        """Loads each split bundle whole first, since OpenSSL lists only the certificates that it has read."""
        for bundle in vars(context).pop("_tripup_bundles", ()):
            load_for_real(context, bundle)
        return real(context, *arguments, **keywords)

    replace(ssl.SSLContext, "load_verify_locations", load)
    replace(ssl.SSLContext, "set_default_verify_paths", load_defaults)
    replace(ssl.SSLContext, "get_ca_certs", list_roots)
    replace(ssl.SSLContext, "cert_store_stats", list_roots)


def _folder_for(bundle: Any, scratch: str) -> str | None:
    """Returns the bundle's split copy, and makes it if need be.

    None if OpenSSL should read, or refuse, it by itself.
    """
    with contextlib.suppress(OSError, ValueError, TypeError, IndexError):
        status = os.stat(bundle)
        folder = os.path.join(scratch, f"roots-{status.st_dev}-{status.st_ino}-{status.st_mtime_ns}-{status.st_size}")
        if status.st_size > _SMALL_BUNDLE and os.pathsep not in folder:
            if not os.path.isdir(folder):
                _split(bundle, folder)
            return folder
    return None


def _split(bundle: Any, folder: str) -> None:
    """Writes each certificate of the bundle to a file of its own, under the name by which OpenSSL looks it up."""
    with open(bundle, "rb") as file:
        text = file.read()
    found = [(_subject_hash(binascii.a2b_base64(match[1])), match[0]) for match in _CERTIFICATE.finditer(text)]
    if not found or len(found) != text.count(b"-----BEGIN "):
        raise ValueError("it holds more than certificates")
    draft = f"{folder}-{os.urandom(8).hex()}"
    os.mkdir(draft)
    counts: dict[str, int] = {}
    for name, certificate in found:
        counts[name] = counts.get(name, -1) + 1
        with open(os.path.join(draft, f"{name}.{counts[name]}"), "wb") as file:
            file.write(certificate + b"\n")
    os.rename(draft, folder)  # fails if another trial got there first


def _subject_hash(certificate: bytes) -> str:
    """Returns what `openssl x509 -subject_hash` prints: a hash of the name in lower case, with its spaces folded."""
    import hashlib

    _, content = next(_elements(certificate))
    _, signed = next(_elements(content))
    fields = [body for tag, body in _elements(signed) if tag != _VERSION]
    subject = fields[_SUBJECT_INDEX]
    canonical = b""
    for _, attributes in _elements(subject):
        encoded = []
        for _, attribute in _elements(attributes):
            kind, (tag, value) = _elements(attribute)
            if tag in _ENCODINGS:
                words = value.decode(_ENCODINGS[tag]).encode().lower().split()
                value = b" ".join(words)
                tag = _UTF8_STRING
            encoded.append(_encode(_SEQUENCE, _encode(*kind) + _encode(tag, value)))
        canonical += _encode(_SET, b"".join(sorted(encoded)))
    return hashlib.sha1(canonical, usedforsecurity=False).digest()[3::-1].hex()


def _elements(der: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the tag and the body of each DER element in a row."""
    while der:
        tag = der[0]
        length = der[1]
        start = 2
        if length & _LONG_FORM:
            start += length & 0x7F
            length = int.from_bytes(der[2:start], "big")
        yield tag, der[start : start + length]
        der = der[start + length :]


def _encode(tag: int, body: bytes) -> bytes:
    """Returns one DER element."""
    size = len(body).to_bytes(max(1, (len(body).bit_length() + 7) // 8), "big")
    if len(body) < _LONG_FORM:
        return bytes([tag]) + size + body
    return bytes([tag, _LONG_FORM | len(size)]) + size + body
