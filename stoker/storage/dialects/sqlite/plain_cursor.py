"""Running a statement on a host's sqlite3 connection, whatever its row and text factories."""

import sqlite3
from typing import Any


def run(driver: Any, text: str, parameters: Any = ()) -> tuple[sqlite3.Cursor, list[Any]]:
    # A cursor that is made this way has no row factory, but only the connection has a text factory.
    cursor = sqlite3.Cursor(driver)
    theirs, driver.text_factory = driver.text_factory, str
    try:
        return cursor, cursor.execute(text, parameters).fetchall()
    finally:
        driver.text_factory = theirs
