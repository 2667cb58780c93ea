"""Signs a request again with AWS Signature Version 4.

A signature covers the host, the path and the body, so that of a rerouted request is not valid.
"""

import hashlib
import hmac
import posixpath
import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(
    _ALGORITHM + r" Credential=[^/]+/(?P<scope>\d{8}/[^/]+/(?P<service>[^/]+)/aws4_request),\s*"
    r"SignedHeaders=(?P<names>[^,\s]+)"
)
_TOKEN = "x-amz-security-token"
_BODY_HASH = "x-amz-content-sha256"
_UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_signed(authorization: str) -> bool:
    """Returns whether an Authorization header holds a Signature Version 4."""
    return _AUTHORIZATION.match(authorization) is not None


def sign_again(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    access_key: str,
    secret_key: str,
    session_token: str | None = None,
) -> dict[str, str]:
    """Returns all the headers to send to `url`, in lower case, with a new signature.

    The region, service, time and signed headers are the request's own. One with no signature only gets its new host.
    `url` must be sent as it is, with its percent signs.
    """
    target = urlsplit(url)
    sent = {name.lower(): value for name, value in headers.items()}
    sent["host"] = target.netloc.removesuffix(_DEFAULT_PORTS.get(target.scheme, ""))
    old = _AUTHORIZATION.match(sent.get("authorization", ""))
    if not old or "x-amz-date" not in sent:
        return sent

    sent.pop(_TOKEN, None)
    if session_token:
        sent[_TOKEN] = session_token
    if "content-length" in sent:
        sent["content-length"] = str(len(body))
    body_hash = hashlib.sha256(body).hexdigest()
    if sent.get(_BODY_HASH) == _UNSIGNED_PAYLOAD:
        body_hash = _UNSIGNED_PAYLOAD
    elif _BODY_HASH in sent:
        sent[_BODY_HASH] = body_hash
    names = sorted({*old["names"].split(";"), "host", _TOKEN} & sent.keys())
    query = sorted(pair.partition("=") for pair in target.query.split("&") if pair)
    canonical = [
        method.upper(),
        target.path if old["service"] == "s3" else _canonical_path(target.path),
        "&".join(f"{name}={value}" for name, _, value in query),
        "".join(f"{name}:{' '.join(sent[name].split())}\n" for name in names),
        ";".join(names),
        body_hash,
    ]
    signature = _signature("\n".join(canonical), sent["x-amz-date"], old["scope"], secret_key)
    sent["authorization"] = (
        f"{_ALGORITHM} Credential={access_key}/{old['scope']}, SignedHeaders={';'.join(names)}, Signature={signature}"
    )
    return sent


def _signature(canonical_request: str, time: str, scope: str, secret_key: str) -> str:
    digest = hashlib.sha256(canonical_request.encode()).hexdigest()
    string_to_sign = f"{_ALGORITHM}\n{time}\n{scope}\n{digest}"
    signing_key = f"AWS4{secret_key}".encode()
    for step in scope.split("/"):
        signing_key = hmac.digest(signing_key, step.encode(), "sha256")
    return hmac.digest(signing_key, string_to_sign.encode(), "sha256").hex()


def _canonical_path(path: str) -> str:
    """Returns the path normalized and encoded a second time, as every service but S3 signs it."""
    normal = posixpath.normpath("/" + path.lstrip("/"))
    if path.endswith("/") and normal != "/":
        normal += "/"
    return quote(normal, safe="/~")
