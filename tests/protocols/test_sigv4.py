import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from protocols.sdks import ANSWER, SDKS

from tripup.protocols.sigv4 import is_signed, sign_again

HOST = "https://bedrock-runtime.us-east-1.amazonaws.com"  # only ever signed for, never contacted


def botocore_signature(url, headers, body, token):
    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", url, {name: headers[name] for name in names if name != "host"}, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("NEW", "new secret", token), "bedrock", "us-east-1")
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


@pytest.mark.parametrize("token", [None, "session"])
@pytest.mark.parametrize("origin", [HOST, f"{HOST}:443", "http://127.0.0.1:9/a%20prefix//v1"])
@pytest.mark.parametrize("query", ["", "?b=2&a=x%2Fy&a-b=1&flag"])
@pytest.mark.parametrize("name", ["bedrock", "bedrock-anthropic"])
def test_a_rerouted_request_is_signed_as_botocore_would(name, query, origin, token, provider):
    provider.replies(ANSWER)
    SDKS[name].ask(provider, False)
    seen = provider.seen[0]
    url, body = origin + seen.path + query, seen.raw + b" "
    headers = sign_again("POST", url, seen.headers, body, "NEW", "new secret", token)
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=NEW/")
    assert headers["authorization"].endswith("Signature=" + botocore_signature(url, headers, body, token))
    assert (headers["content-length"], headers.get("x-amz-security-token")) == (str(len(body)), token)


def test_signing_for_the_same_place_gives_the_sdks_own_signature(provider):
    provider.replies(ANSWER)
    SDKS["bedrock"].ask(provider, False)
    seen = provider.seen[0]
    headers = sign_again("POST", provider.url + seen.path, seen.headers, seen.raw, "AKID", "secret")
    assert headers["authorization"] == seen.headers["Authorization"]
    assert is_signed(headers["authorization"])


def test_a_bearer_token_only_gets_its_new_host():
    headers = sign_again("POST", f"{HOST}/model/m/converse", {"Authorization": "Bearer t", "Host": "x"}, b"", "a", "b")
    assert headers == {"authorization": "Bearer t", "host": HOST.removeprefix("https://")}
    assert not is_signed("Bearer t")
