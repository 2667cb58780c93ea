"""AWS Signature Version 4 covers the host, the path and the body, so a rerouted request is signed again."""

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
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def is_signed(authorization: str) -> bool:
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
    """All the headers to send to `url`, in lower case. `url` must be sent as it is, with its percent signs.

    The region, service, time and signed headers are the request's own. One with no signature only gets its new host.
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
    if _BODY_HASH in sent:
        body_hash = sent[_BODY_HASH] = sent[_BODY_HASH] if sent[_BODY_HASH] == "UNSIGNED-PAYLOAD" else body_hash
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
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret_key}".encode()
    for step in (*old["scope"].split("/"), f"{_ALGORITHM}\n{sent['x-amz-date']}\n{old['scope']}\n{digest}"):
        key = hmac.digest(key, step.encode(), "sha256")
    sent["authorization"] = (
        f"{_ALGORITHM} Credential={access_key}/{old['scope']}, SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )
    return sent


def _canonical_path(path: str) -> str:
    """Every service but S3 signs the path encoded a second time."""
    normal = posixpath.normpath("/" + path.lstrip("/"))
    return quote(normal + ("/" if path.endswith("/") and normal != "/" else ""), safe="/~")
