"""Django's own kinds of values as arguments and results."""

from contextlib import closing

import pytest

from tests.django.site import Site

pytestmark = pytest.mark.slow

QUESTION = """
from django.utils.functional import lazy
from django.utils.translation import gettext_lazy, override
from orders.models import Order
from stoker import ArgumentError
from stoker.django import app
from stoker.testing import isolated

@app.task
def mail(subject: str, context=None):
    return [subject, context, gettext_lazy("No")]

with isolated(app) as jobs:
    yes = gettext_lazy("Yes")
    with override("de"):
        job = mail.enqueue(yes, {yes: [yes]})
    jobs.run()
    answers["lazy text"] = job.wait()
    for name, value in {"rows": Order.objects.all(), "lazy list": lazy(list, list)()}.items():
        try:
            mail.enqueue("", value)
        except ArgumentError as error:
            answers[name] = str(error)
"""


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_lazy_text_is_stored_in_the_callers_language_and_a_query_is_refused(tmp_path, database_url):
    with closing(Site(tmp_path, database_url)) as site:
        answers = site.ask(QUESTION)
    assert answers["lazy text"] == ["Ja", {"Ja": ["Ja"]}, "No"]
    assert "a QuerySet, which cannot be stored as JSON. Convert it with list()" in answers["rows"]
    assert "cannot be stored as JSON" in answers["lazy list"]
