import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    response_schema_conformance,
    status_code_conformance,
)

pytestmark = pytest.mark.slow

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
#: Generated ids and names are seldom real, and would get no further than a 404.
REAL = {"name": "shop.report", "schedule": "daily"}


def test_no_generated_request_causes_a_server_error_or_violates_the_openapi_document(
    scene, dashboard
):
    scene.failed(password="hunter2")
    scene.start(scene.report.enqueue(1))
    with scene.app.batch("import") as batch:
        scene.send.using(batch=batch).enqueue()
    scene.admin.add_recurring("daily", scene.send, cron="@daily")
    scene.admin.signal(2, "approval", {"by": "ops"})
    scene.admin.propose("requeue")

    schema = schemathesis.openapi.from_asgi("/api/openapi.json", dashboard)
    operations = [each.ok() for each in schema.get_all_operations()]
    answered = set()
    for operation in operations:
        cases = st.one_of(map(operation.as_strategy, schemathesis.GenerationMode))

        @settings(
            max_examples=6,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.booleans())
        def exercise(case, made_up):
            if not made_up:
                case.path_parameters = {name: REAL.get(name, 1) for name in case.path_parameters}
            if case.call_and_validate(checks=CHECKS).status_code == 200:
                answered.add(case.operation.label)

        exercise()
    dashboard.state.database.close()
    assert len(answered) > 0.7 * len(operations) > 20
