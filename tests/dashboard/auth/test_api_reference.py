"""The API reference page, and the tokens in the OpenAPI document."""

import re
import shlex
from html import unescape

import pytest
from fastapi.testclient import TestClient

from tests.dashboard.support import bearer, mounted


@pytest.fixture
def client(accounts, launch):
    client = launch(root_path="/ops")
    client.headers.update(bearer(accounts.create_token("docs", "operator")))
    return client


def test_it_is_linked_and_stays_within_the_dashboard(client):
    assert 'href="/ops/api-reference"' in client.get("/ops/").text
    page = client.get("/ops/api-reference").text
    ids = re.findall(r' id="(.*?)"', page)
    assert len(ids) == len(set(ids))
    for address in re.findall(r'(?:href|src)="(.*?)"', page):
        assert address[1:] in ids if address.startswith("#") else address.startswith("/ops/")
    assert "TOKEN=$(stoker tokens create NAME --role viewer --database sqlite:///" in page


def test_every_route_has_an_example_that_reaches_it_with_a_token(client):
    document = client.get("/ops/api/openapi.json").json()
    assert document["security"] == [{"token": []}]
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    examples = re.findall(r"(?s)<code>(curl .*?)</code>", client.get("/ops/api-reference").text)
    assert len(examples) == sum(map(len, document["paths"].values()))
    for example in examples:
        words = shlex.split(unescape(example).replace("\\\n", ""))
        assert "Authorization: Bearer $TOKEN" in words
        method, address = words[2:4] if words[1] == "-X" else ("GET", words[1])
        body = words[-1] if "-d" in words else None
        reply = client.request(
            method,
            re.sub(r"[A-Z_]+_ID", "12", address),
            content=body,
            headers={"content-type": "application/json"},
        )
        assert reply.status_code in (200, 404, 422), example
        assert not re.search("nothing at this address|Field required|Input should", reply.text)


def test_a_mounted_dashboard_advises_no_token_of_its_own(database, database_url):
    client = TestClient(mounted(database_url))
    assert client.get("/jobs/api-reference").status_code == 401
    page = client.get("/jobs/api-reference", headers={"x-role": "viewer"}).text
    assert "tokens create" not in page and "http://testserver/jobs/api/counts" in page
