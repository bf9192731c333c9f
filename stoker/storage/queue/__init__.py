"""The writes that move jobs between states, and the records that go with them."""
