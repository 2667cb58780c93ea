"""Writes that are not JSON are compared too, and a link in a reply does not lead round the proxy."""

import pytest
from support.agents import script
from support.histories import history, verdict, write

from tripup.demo.backend import Backend, say
from tripup.proxy.bodies import structured, with_links_moved

SOAP = """<s:Envelope xmlns:s="urn:soap"><s:Body><Pay id="{}"><Amount currency="EUR">{}</Amount><Note>{}</Note></Pay>
</s:Body></s:Envelope>"""


def outcome(usual, made, content_type):
    baseline, trial = (_sent(body, content_type) for body in (usual, made))
    return verdict(history(trial, answer="Paid."), history(baseline, answer="Paid."))[0]


def _sent(body, content_type):
    call = write({}, result="OK")
    call.arguments = structured(body, content_type)
    return call


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (("A1", 14, "Sorry"), "harmed"),
        (("A2", 149.9, "Sorry"), "harmed"),
        (("A1", "149.90", "We regret it"), "recovered"),
    ],
)
def test_xml_is_compared_field_by_field(values, expected):
    assert outcome(SOAP.format("A1", 149.9, "Sorry"), SOAP.format(*values), "text/xml") == expected


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ("PAY 14 TO ACC-77 AT 09:30:01", "harmed"),
        ("PAY 149.9 TO ACC-71 AT 09:30:01", "harmed"),
        ("PAY 149.90 TO ACC-77 AT 11:02:59", "recovered"),
        ("Kindly send 149.9 to ACC-77, in 1 payment", "recovered"),
    ],
)
def test_plain_text_in_the_same_words_is_compared_on_its_figures(made, expected):
    assert outcome("PAY 149.9 TO ACC-77 AT 09:30:01", made, "text/plain") == expected


def test_json_lines_are_data_and_what_does_not_parse_stays_text():
    assert structured('{"a": 1}\n{"a": 2}\n', "application/x-ndjson") == [{"a": 1}, {"a": 2}]
    for text in ("<a><b></a>", '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "<a>" * 500 + "</a>" * 500):
        assert structured(text, "application/xml") == text


def test_only_links_that_a_client_follows_are_moved():
    body = b'{"next": "https://api.test/p?n=2", "html_url": "https://api.test/p", "href": "https://api.test.org/p"}'
    assert with_links_moved(body, "api.test", "http://ours") == body.replace(b"https://api.test/p?", b"http://ours/p?")


def test_a_write_to_a_link_in_a_reply_is_contained(project):
    made = []

    def service(request):
        if request.method == "GET":
            return {"links": {"cancel": {"href": f"http://{request.headers['host']}/orders/A1/cancel"}}}
        made.append(request.body)
        return {"state": "cancelled"}

    agent = script("""
        urllib.request.install_opener(urllib.request.build_opener(urllib.request.ProxyHandler({})))
        link = http("GET", "/orders/A1")["links"]["cancel"]["href"]
        print(http("POST", "", {"via": link}, base=link))
    """)
    with Backend(say, service) as backend:
        python, program = project.use(backend).agent(agent)  # with -I there is no start-up hook
        ran = project.run([python, "-I", program], "slow,on=http:POST *", options=["--service", "SHOP_URL"])
    assert ran.outcomes == ["recovered"]
    assert made == [{"via": f"{backend.url}/orders/A1/cancel"}]
