"""The run's certificate authority. Its key stays in memory, and it is added to no system store."""

import re
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path

import certifi
import trustme

CA_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "DENO_CERT",
    "GIT_SSL_CAINFO", "HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)  # fmt: skip
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def trusted_roots(environment: Mapping[str, str]) -> str:
    """Returns, as PEM, every root that some client of the agent's would have trusted, each once."""
    named = [environment.get(name) for name in CA_VARIABLES]
    found: dict[str, str] = {}
    for file in dict.fromkeys([*named, ssl.get_default_verify_paths().cafile, certifi.where()]):
        if file and Path(file).is_file():
            for certificate in _CERTIFICATE.findall(Path(file).read_text("ascii", "replace")):
                found.setdefault("".join(certificate.split()), certificate)
    return "\n".join(found.values()) + "\n"


class Authority:
    """Issues a certificate for each host that the agent reaches through the proxy. `bundle` is the file to trust."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._ca = trustme.CA(organization_name="tripup, for one run")
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.bundle = folder / "ca-bundle.pem"
        # These variables replace a client's trust store, so the usual roots come too.
        self.bundle.write_text(self._ca.cert_pem.bytes().decode() + trusted_roots(environment))

    def context_for(self, host: str) -> ssl.SSLContext:
        """Returns a server context with a certificate for the host."""
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1"])
            self._ca.issue_cert(host).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]

    def context_by_name(self, host: str, on_name: Callable[[str], None]) -> ssl.SSLContext:
        """Returns a server context that answers to whatever name the client asks for, and else to `host`."""

        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
            connection.context = self.context_for(name or host)
            on_name(name or host)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose
        return context
