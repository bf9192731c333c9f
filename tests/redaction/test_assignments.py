"""Secrets that are written as `name: value` or `name = value`."""

import pytest

from stoker.redaction.redactor import DEFAULT_REDACTOR, HIDDEN


@pytest.mark.parametrize(
    "text",
    [
        "password: «swordfish»",
        "db:\n  host: db\n  password: «swordfish»  # old\n  port: 5432",
        "[db]\nuser = dana\nPassword = «swordfish»\r\nport = 5",
        "aws_secret_access_key   = «wJalrXUtnFEMI/K7MDENG/bPxRfiCY»",
        "- api_key: «'two words'»",
        'client_secret = «"two words"»',
        "Signing in with password: «hunter2», user: dana",
        "Signing in with token = «s3cret-value».",
        "passcode: «12345678»",
        "Sent Authorization: Bearer «eyJhbGc.eyJzdWI1.c2ln» to the server",
        "X-Api-Key: «abcdef»",
        "ValueError: secretKey: «p@ssword!»",
        "{user: dana, db_pass: «swordfish»}",
    ],
)
def test_the_value_is_hidden(text):
    before, secret, after = text.replace("»", "«").split("«")
    assert DEFAULT_REDACTOR.scrub(before + secret + after) == before + HIDDEN + after


@pytest.mark.parametrize(
    "text",
    [
        "Invalid token: expired",
        "Wrong password: try again",
        "password: required",
        "password: must have 8 characters",
        "auth: 401",
        "auth: ok",
        "Missing secret: 'DB_PASSWORD'",
        "Loading secret: production",
        "Unexpected token: '}'",
        "tokens: 4096",
        "Input tokens: 12,345, total tokens: 123456",
        "Cannot refresh the token: 'NoneType' object has no attribute 'get'",
        "    token = self.oauth2_client.token",
        "key: reports/2027.csv",
        "KeyError: 'customer1'",
        "jwt.InvalidToken: Signature",
        "TokenError: 'user-12345'",
        "auth_service: node-12345",
        "token_expires: 1800000000",
        "Refreshed token: 2027-01-31T14:00",
        "private_key: /etc/ssl/key1.pem",
        "auth: https://id.example.com/v2",
        "    password = given",
        "    token = fetch_v2(user)",
        '    api_key = os.environ["API_KEY"]',
        "def log_in(user: str, password: str) -> None:",
        "password: [hidden]",
    ],
)
def test_prose_and_code_stay_visible(text):
    assert DEFAULT_REDACTOR.scrub(text) == text
