"""Which values are taken for secrets, and in which forms they are found. Every value here is made up."""

import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tripup.core.neutral import ModelReply, ModelRequest, RawResponse, Stop, Text, ToolCall
from tripup.engine.context import dotenv
from tripup.errors import TripupError
from tripup.protocols import DIALECTS, event_stream
from tripup.store.recording.secrets import Secrets

KEY = "Qa1x9KpL2mN4vB8cR1tY6w"
ODD = "p@ss/w\"0+rd &é'<\\x=😀"


def knowing(*values):
    secrets = Secrets()
    for value in values:
        secrets.notice_value(value)
    return secrets


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((name, "{}") for name in ("PGPASSWORD", "SMTP_PASS", "MYSQL_PWD", "SECRET_KEY_BASE", "SSHPASS", "GPG_PASSPHRASE")),
        *((name, "{}") for name in ("OPENAI_API_KEY_PROD", "TOKEN_GITHUB", "REDIS_AUTH", "PAGERDUTY_CREDENTIALS", "apiKey")),
        *(("DB_PASSWORD", first + "{}") for first in ("/", "$", "~", "-", "#")),
        ("API_KEYS", "Zz9y8X7w6V5u4T3s2R1q,{}"),
        ("DATABASE_URL", "postgresql://me:{}@db/shop"),
        ("DATABASE_URL", "postgresql://db/shop?password={}&ssl=1"),
        ("REDIS_URL", "redis://:{}@cache:6379"),
        ("SENTRY_DSN", "https://{}@errors.test/7"),
        ("CONNECTION", "host=db user=me password={} dbname=shop"),
        ("CONNECTION", "Server=db;Uid=me;Pwd={};"),
        ("STORAGE", "AccountName=me;AccountKey={};EndpointSuffix=x.test"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer {},x=1"),
        ("SERVICE_ACCOUNT", '{{"type": "account", "private_key": "{}"}}'),
        ("ALERTS", "https://hooks.example.test/services/T1/{}"),
        ("ANYTHING", "ghp_{}"),
    ],
)  # fmt: skip
def test_a_secret_in_a_variable_is_hidden(name, form):
    value = form.format(KEY)
    assert KEY not in Secrets({name: value}).hide(f"it is {value}.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/srv/Qa1x9KpL2mN4"), ("PWD", "/workspace"), ("OLDPWD", "/Qa1x9KpL2mN4vB8c/x"),
        ("SSH_KEY", "~/.ssh/id_ed25519"), ("TLS_KEY", "/etc/ssl/private/shop.key"), ("SIGNING_KEY", "./keys/a1b2c3"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "shop-4f9a8b7c6d5e.json"), ("DB_PASSWORD_FILE", "/run/secrets/db"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-Qa1x9KpL2m/agent.1"), ("SSH_ASKPASS", "ksshaskpass"), ("SECRET_NAME", "prod/shop/a1b2c3d4e5f6g7"),
        ("MAX_TOKENS", "10000000"), ("TOKENIZERS_PARALLELISM", "disabled"), ("USE_AUTH", "true"), ("SMTP_PASS", "disabled"),
        ("PGPASSWORD", "postgres"), ("FIRST_PASS", "extraction"), ("SORT_KEY", "created_at"), ("DB_PASSWORD", "${VAULT_PASSWORD}"),
        ("TOKEN_URL", "https://id.test/oauth2/v1/token"), ("TOKEN_ADDRESS", "0x4f9a8b7c6d5e4f3a2b1c"), ("DB_PASS", "admin"),
    ],
)  # fmt: skip
def test_an_ordinary_variable_is_left(name, value):
    assert Secrets({name: value}).values == []


@pytest.mark.parametrize(
    "line",
    [
        "--api-key {}", "--api-key={}", "--token {}", "--db-password {}", "-password {}", "--clientSecret {}", "--key {}",
        "--db=postgresql://me:{}@db/shop", "https://x.test/a?private_token={}", "env PGPASSWORD={} psql", "-e SMTP_PASS={}",
        "--env=SMTP_PASS={}", "-H 'Authorization: Bearer {}'", "--header=X-Api-Key:{}", "-u me:{}",
        "sh -c 'agent --api-key {}; true'", "--config '{{\"api_token\": \"{}\"}}'", "--dsn 'host=db password={}'",
    ],
)  # fmt: skip
def test_a_secret_in_a_command_is_hidden(line):
    secrets = Secrets()
    secrets.notice_command(shlex.split(line.format(KEY)))
    assert KEY not in secrets.hide(line.format(KEY))


def test_an_ordinary_command_is_left():
    secrets = Secrets()
    secrets.notice_command(
        f"agent --max-tokens 10000000 --key created_at --api-key-file keys/a.txt --page-token {KEY} --no-auth --verbose "
        f"--idempotency-key {KEY} --order {KEY} --api-key $SHOP_KEY --password {{task}} --ssh-key ~/.ssh/id_rsa "
        "--db postgresql://postgres:postgres@db/x --ask-password 'Refund order A1001 in full' 'Token: explain the word'"
    )
    assert secrets.values == []


def test_a_short_password_is_hidden_beside_its_user():
    secrets = Secrets({"DATABASE_URL": "mysql://shop:pw12@db/x"})
    assert secrets.hide("mysql://shop:pw12@db/x shop pw12") == "mysql://[secret]@db/x shop pw12"


@pytest.mark.parametrize(
    "form",
    [
        '{{"api_token": "{}"}}', '{{"token":"{}"}}', '{{"newPassword": "{}"}}', '{{"webhook_secret": "{}"}}',
        '{{"slack_token": "{}"}}', '{{"Authorization": "Bearer {}"}}', r'{{"text": "{{\"access_token\": \"{}\"}}"}}',
        '{{"link": "https://x.test/a?b=1&private_token={}"}}', '{{"url": "amqp://me:{}@queue"}}', "{{'password': '{}'}}",
        r'{{"text": "A=1\nSMTP_PASS={}\n"}}', "password: {}", 'api_key = "{}"', "use sk-{}", "xoxb-{}",
        "eyJhbGciOiJIUzI1.eyJ{}.c2ln", "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
    ],
)  # fmt: skip
def test_a_secret_in_a_body_or_in_output_is_hidden(form):
    text = form.format(KEY)
    secrets = Secrets()
    assert KEY not in secrets.hide_output(text)
    assert secrets.values == []
    secrets.notice_json(text.encode())
    assert KEY not in secrets.hide(text)


def test_ordinary_fields_and_code_are_left():
    names = (
        "page_token nextPageToken NextToken continuation_token sync_token ClientToken idempotency_key key card_token"
    )
    fields = dict.fromkeys([*names.split(), "public_key", "secret_id", "boarding_pass"], KEY) | {
        "pagination": {"token": KEY},
        "max_tokens": 10000000,
        "image": f"iVBOR/AIza{KEY}{KEY}-sk-{KEY}",
        "has_password": True,
        "errors": {"password": "required", "confirm_password": "mismatch", "old_password": "It is too short"},
        "reset_password": "https://x.test/reset",
        "user_token": "123e4567-e89b-12d3-a456-426614174000",
        "code": "login(password=password_hash, api_key=settings.api_key_v2); token = os.environ['TOKEN']",
        "text": "pip install sk-learn-is-not-the-name; the task-4f9a8b7c6d5e4f3a2b1c; http://user:password@host",
    }
    secrets = Secrets()
    secrets.notice_json(json.dumps(fields).encode())
    secrets.notice_headers({"Idempotency-Key": KEY, "X-Next-Page-Token": KEY, "Cookie": "lang=english", "ETag": KEY})
    assert secrets.values == []
    del fields["pagination"]
    assert secrets.hide_arguments(fields) == fields


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Authorization", "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode()),
        ("Authorization", "Basic " + base64.b64encode(f"{KEY}:".encode()).decode()),
        ("Authorization", f'Token token="{KEY}", id=1'),
        ("DD-APPLICATION-KEY", KEY),
        ("X-Functions-Key", KEY),
        ("X-Password", KEY),
        ("Cookie", f'lang=en; sid="{KEY}"'),
        ("Location", f"https://x.test/done#access_token={KEY}&state=1"),
    ],
)
def test_a_secret_in_a_header_is_hidden(name, value):
    secrets = Secrets()
    secrets.notice_headers({name: value})
    assert secrets.hide(f"<{KEY}>") == "<[secret]>"


@pytest.mark.parametrize(
    "write",
    [
        str, quote, quote_plus, html.escape, json.dumps, shlex.quote, repr,
        lambda text: quote(quote(text, safe=""), safe=""),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text, ensure_ascii=False).replace("/", r"\/").replace("&", r"\u0026"),
    ],
)  # fmt: skip
def test_an_escaped_secret_is_hidden_and_the_text_around_it_is_kept(write):
    hidden = knowing(ODD).hide(write(f"a{ODD}z"))
    assert "a[secret]z" in hidden and len(hidden) <= len(r'"\"a[secret]z\""')


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    before=st.binary(max_size=90),
    after=st.binary(max_size=90),
    secret=st.sampled_from([KEY, ODD, "hunter2?>~hunter3"]),
    encode=st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]),
    others=st.sampled_from([0, 40]),
)
def test_base64_still_decodes_and_holds_no_secret_at_any_alignment(before, after, secret, encode, others):
    secrets = knowing(secret, *(f"other-{number}-4f9a8b7c6d" for number in range(others)))
    text = json.dumps({"file": encode(before + secret.encode() + after).decode()})
    assert base64.urlsafe_b64decode(json.loads(secrets.hide(text))["file"]) == before + b"[secret]" + after
    harmless = json.dumps({"file": encode(before + secret.encode()[1:] + after).decode()})
    assert secrets.hide(harmless) == harmless or before.endswith(secret[0].encode())


@pytest.mark.parametrize("offset", range(8))
def test_each_of_many_secrets_is_found_wherever_it_lies(offset):
    values = [f"{number:03}{KEY}"[:length] for number, length in enumerate([8, 9, 14, 15, 16, 25] * 9)]
    secrets = knowing(*values, "a!b@c#d$e")
    for value in [*values, "a!b@c#d$e"]:
        assert secrets.hide(" " * offset + value) == " " * offset + "[secret]"


def test_secrets_that_overlap_are_hidden_together():
    assert knowing("abcd1234efgh", "1234efgh5678").hide("-abcd1234efgh5678-") == "-[secret]-"


@pytest.mark.parametrize("name", DIALECTS)
def test_a_secret_split_over_frames_is_hidden_and_the_stream_still_reads(name):
    dialect = DIALECTS[name]
    request = ModelRequest("m", stream=True)
    secret = KEY * 3

    def reply(value):
        return (Text(f"Use {value} now."), ToolCall("c1", "log_in", json.dumps({"with": value, "n": 1})))

    stream = dialect.write_reply(request, ModelReply(reply(secret), Stop.TOOL))
    assert stream.body.count(secret.encode()) < 2 or name.endswith("-responses")  # which repeat each part whole
    read = dialect.read_reply(request, knowing(secret).hide_response(stream))
    assert read.text == "Use [secret] now." and read.stop is Stop.TOOL
    assert json.loads(read.tool_calls[0].arguments) == {"with": "[secret]", "n": 1}
    assert knowing("another-4f9a8b7c6d").hide_response(stream) is stream


def test_a_secret_split_over_events_that_bedrock_wraps_in_base64_is_hidden():
    def stream(*texts):
        events = [base64.b64encode(b'{"delta":{"text":"%s"}}' % text.encode()) for text in texts]
        frames = [event_stream.frame({":event-type": "chunk"}, b'{"bytes":"%s"}' % event) for event in events]
        return RawResponse(200, (("content-type", event_stream.CONTENT_TYPE),), tuple(frames), streamed=True)

    assert knowing(KEY).hide_response(stream(KEY[:5], KEY[5:] + "!")).body == stream("[secret]", "!").body


def test_a_secret_split_over_plain_events_is_hidden():
    stream = RawResponse(200, (), (f"data: a {KEY[:9]}\n\n".encode(), f"data: {KEY[9:]} z\n\n".encode()), streamed=True)
    assert knowing(KEY).hide_response(stream).body == b"data: a [secret]\n\ndata:  z\n\n"


def test_a_long_lived_proxy_forgets_old_tokens_but_not_its_variables():
    secrets = Secrets({"PGPASSWORD": KEY}, most=4)
    for number in range(50):
        secrets.notice_headers({"Authorization": f"Bearer token-{number:04}"})
    assert secrets.hide(f"{KEY} token-0000 token-0049") == "[secret] token-0000 [secret]"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_dotenv_file_that_is_not_utf8_is_refused(tmp_path, encoding):
    comment = "" if encoding == "utf-16-le" else "# clé\n"
    (tmp_path / ".env").write_text(f"{comment}SHOP_API_KEY={KEY}\n", encoding)
    with pytest.raises(TripupError, match=r"\.env is not UTF-8.*Save it as UTF-8"):
        dotenv(tmp_path)


def test_a_dotenv_file_from_windows_is_read(tmp_path):
    (tmp_path / ".env").write_bytes(f"\ufeffSHOP_API_KEY={KEY}\r\n# clé\r\nexport A='b'\r\n".encode())
    assert dotenv(tmp_path) == {"SHOP_API_KEY": KEY, "A": "b"}
