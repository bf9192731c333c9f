from decimal import Decimal

import pytest

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_every_route_keeps_the_digits_of_a_decimal(scene, api):
    @scene.app.task(name="pay")
    def pay(prices: list[Decimal], password: str = ""): ...

    job = scene.fail(pay.enqueue([], "hunter22"))

    def send(method, path, more="", price="0.1000000000000000000001"):
        body = f'{{{more}"args": {{"prices": [12.50, {price}]}}}}'
        return api.request(method, path, content=body, headers={"content-type": "application/json"})

    exact = {"prices": ["12.50", "0.1000000000000000000001"]}
    assert scene.admin.job(send("POST", "/tasks/pay/run").json()["id"]).args == exact
    send("POST", "/jobs/requeue", f'"ids": [{job.id}],')
    assert scene.admin.job(job.id).args == exact | {"password": "[hidden]"}
    new = '"name": "n", "task": "pay", "every": 60, "retries": 1, "replace": false,'
    assert send("POST", "/recurring", new).json()["args"] == exact
    assert send("POST", "/recurring", new).status_code == 422
    edited = send("PATCH", "/recurring/n", '"retries": null,', "1.10").json()
    assert (edited["args"]["prices"][1], edited["every"], edited["retries"]) == ("1.10", 60, None)
    refused = send("PATCH", "/recurring/n", price="true")
    assert refused.json()["fields"] == {"prices": "[1] must be a number, like 12.50."}
