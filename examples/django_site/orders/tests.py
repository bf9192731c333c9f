from django.test import TestCase

from orders.services import place_order
from stoker.django import app
from stoker.testing import isolated


class OrderTests(TestCase):
    def test_an_order_is_packed(self) -> None:
        jobs = self.enterContext(isolated(app))
        order = place_order("tea")
        jobs.run()
        order.refresh_from_db()
        self.assertTrue(order.packed)
