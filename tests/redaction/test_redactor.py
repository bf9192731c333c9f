import json
import traceback
from urllib.parse import quote, quote_plus

import pytest
from pydantic import TypeAdapter, ValidationError

from stoker.redaction.redactor import DEFAULT_SECRET_NAMES, HIDDEN, Redactor

redactor = Redactor(DEFAULT_SECRET_NAMES)


def shown(value, also=()):
    return redactor.redact(json.dumps(value), also)


SECRET_NAMES = """password PassWord password2 api_key APIKEY APIKeys accessToken ACCESSTOKEN
    X-Api-Key Authorization credentials Set-Cookie db.passwd"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_secret_name_is_hidden_at_any_depth(name):
    assert shown({"a": [{name: {"b": 1}}]}) == {"a": [{name: HIDDEN}]}


@pytest.mark.parametrize("name", ["keyboard", "monkey", "author", "tokenizer", "secretary", ""])
def test_name_that_merely_contains_a_secret_word_is_shown(name):
    assert shown({name: "value"}) == {name: "value"}


def test_own_names_match_in_every_spelling():
    value = {"cardNumber": 1, "CARD-NUMBERS": 2, "cardnumber": 3, "number": 4}
    hidden = Redactor(["Card_Number", " "]).redact(json.dumps(value))
    assert list(hidden.values()) == [HIDDEN, HIDDEN, HIDDEN, 4]


def test_markers_and_odd_values_become_fit_to_show():
    assert shown([{"$secret": 1}, float("nan"), None]) == [HIDDEN, "NaN", None]
    assert shown({"$unstored": "Too large."}) == "Too large."
    assert redactor.redact(None) is None
    assert redactor.redact('{"password":"hunter2') == "[not valid JSON]"


def test_given_values_are_hidden_in_strings_keys_and_numbers():
    value = {"hunter2": "a hunter2 b", "hunter3": 123456}
    assert shown(value, ["hunter2", "hunter3", "123456", ""]) == {
        HIDDEN: f"a {HIDDEN} b",
        f"{HIDDEN} (2)": HIDDEN,
    }


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("cannot reach postgresql+psycopg://app:{}@db:5432/shop, giving up", "hunter2"),
        ("redis://:{}@cache", "12345"),
        ("smtp://me@example.com:{}@mail/", "p@ss:word"),
        ("amqp://app:{}@broker", "a/b?c#d"),
        ("https://example.com/?user=me&Password={}&page=2", "a%20b"),
        ("https://example.com/?next=/b?api_key={}", "abc"),
        ("host=db password={} user=app", "'two words'"),
    ],
)
def test_password_in_a_url_is_hidden(text, password):
    assert redactor.scrub(text.format(password)) == text.format(HIDDEN)
    assert shown([text.format(password)]) == [text.format(HIDDEN)]


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/users/me@example.com?monkey=1",
        "http://[::1]:80/@me ssh://git@example.com:22/x",
        "connect(user, password=password, key=len)",
        "    password=password,\n    |     token=token\n    connect(password=pw)",
        'post(json={"password": password, "auth": {"user": user}})',
    ],
)
def test_text_without_a_password_is_left_alone(text):
    assert redactor.scrub(text) == text


@pytest.mark.parametrize("spell", [str, repr, json.dumps, lambda text: repr(text.encode())])
def test_secret_is_redacted_however_it_is_printed(spell):
    secret = "zé'b\"ra\n\\42"
    secrets = redactor.secrets(json.dumps({"a": [{"$secret": secret}]}))
    assert redactor.scrub(spell(secret), secrets).strip("b'\"") == HIDDEN


def test_secrets_are_found_in_headers_urls_numbers_and_bytes():
    stored = {
        "Authorization": "Bearer abc.def",
        "url": "redis://u:open%20sesame@host",
        "pin": {"$secret": 4821},
        "seed": {"$secret": "_wBzZWVk"},
    }
    message = "abc.def, open sesame, 4821, " + repr(b"\xff\x00seed")
    scrubbed = redactor.scrub(message, redactor.secrets(json.dumps(stored)))
    assert scrubbed == f"{HIDDEN}, {HIDDEN}, {HIDDEN}, b'{HIDDEN}'"


def test_short_values_are_not_hidden_in_ordinary_text():
    stored = json.dumps({"key": "name", "token": "a", "max_tokens": 1000, "secret": True})
    text = "True: a filename on line 1000"
    assert redactor.scrub(f"{text}, name", redactor.secrets(stored)) == f"{text}, {HIDDEN}"


@pytest.mark.parametrize("others", [0, 500])
def test_overlapping_secrets_leave_no_tail(others):
    secrets = ["abcdef", "defghi", "abcdefg", *(f"token-{n}" for n in range(others))]
    assert redactor.scrub("<abcdefghi>", secrets) == f"<{HIDDEN}>"


@pytest.mark.parametrize("piece", ["a", "://a:", ":", "?a", "&a=", "a@", " ", " a=a", '"key":[{'])
def test_megabytes_of_awkward_text_are_redacted(piece):
    text = "x://" + piece * (2_000_000 // len(piece))
    assert redactor.scrub(f"{text} hunter2=", ["hunter2"]).endswith(f" {HIDDEN}=")


@pytest.mark.parametrize(
    "inner",
    [
        '{"apiKey":"s3cret-x"}',
        '{"$secret":"s3cret-x"}',
        '"ftp://ann:s3cret-x@host"',
        '"?token=s3cret-x"',
    ],
)
def test_a_secret_is_found_in_a_large_value_too(inner):
    text = f'{{"padding":"{"x" * 2000}","rows":[{{"deep":{inner}}}]}}'
    assert "s3cret-x" in Redactor().secrets(text)
    assert "s3cret-x" not in str(Redactor().redact(text))


@pytest.mark.parametrize("others", [0, 500])
def test_values_of_every_length_are_found_alike_among_few_or_many(others):
    secrets = ["abc", "name", "12345", "z" * 600, *(f"token-{n}" for n in range(others))]
    text = f"abc filename name x12345 {'z' * 600} 1234 name"
    assert redactor.scrub(text, secrets) == "# filename # x# # 1234 #".replace("#", HIDDEN)


def test_many_secrets_are_hidden_in_as_many_texts():
    keys = [f"{number:05}" for number in range(50_000)]
    secrets = redactor.secrets(json.dumps({"keys": keys}))
    assert {redactor.scrub(f"Copied {key}", secrets) for key in keys} == {f"Copied {HIDDEN}"}


def told(message, **stored):
    return redactor.scrub(message, redactor.secrets(json.dumps(stored)))


@pytest.mark.parametrize("spell", [quote, quote_plus])
def test_secret_is_redacted_as_a_url_spells_it(spell):
    assert told(spell("correct horse/7"), password="correct horse/7") == HIDDEN


@pytest.mark.parametrize("place", [0, 1])
def test_the_end_of_a_secret_that_pydantic_shortened_is_redacted(place):
    password = "sk_live_0123456789_abcdefghij"
    fields = [("user", "dana" * 9)]
    fields.insert(place, ("entered", password))
    with pytest.raises(ValidationError) as refusal:
        TypeAdapter(int).validate_python(dict(fields))
    message = told(str(refusal.value), password=password)
    assert (f"'{HIDDEN}...", f"...{HIDDEN}'")[place] in message
    assert "danadana" in message


def test_the_lines_of_a_secret_are_redacted_when_indented():
    pem = "-----BEGIN KEY-----\nMIIEvQIBADAN\n-----END KEY-----"
    text = "".join(traceback.format_exception(ExceptionGroup("all", [ValueError(pem)])))
    assert told(text, private_key=pem).count(HIDDEN) == 3


@pytest.mark.parametrize("padding", ["", "x" * 2000], ids=["small", "large"])
@pytest.mark.parametrize(
    "value",
    [
        "password=s3cret-x&user=d",
        "password=s3cret-x host=db",
        "POST token=s3cret-x&user=d",
        "sent b'token=s3cret-x'",
        "DEBUG=1\nAPI_KEY=s3cret-x",
        '{"user":"d","password":"s3cret-x"}',
        'curl -d {"token" : "s3cret-x"}',
        [["Accept", "text/csv"], ["Authorization", "s3cret-x"]],
    ],
)
def test_secret_in_a_form_a_pair_or_json_text_is_hidden_with_its_copies(value, padding):
    stored = {"body": value, "padding": padding}
    assert json.dumps(shown(stored)) == json.dumps(stored).replace("s3cret-x", HIDDEN)
    assert told("got s3cret-x", **stored) == f"got {HIDDEN}"


def test_json_text_hides_a_whole_value_under_a_secret_name():
    body = '{"auth": {"pins": ["s3cret-x"]}, "passcode": 1234, "n": 1}'
    assert shown(body) == '{"auth": [hidden], "passcode": [hidden], "n": 1}'
    assert told("got s3cret-x", body=body) == f"got {HIDDEN}"


def test_a_key_that_is_known_to_be_no_credential_is_shown():
    value = {"sort_key": "name", "partitionKeys": ["name"], "row": {"first name": "Dana"}}
    assert shown(value, redactor.secrets(json.dumps(value))) == value
    assert redactor.is_secret_name("cache_key_secret")
    assert Redactor(["cache_key"]).is_secret_name("cacheKey")


def test_labels_beside_a_credential_are_not_hidden_elsewhere():
    auth = {"type": "basic", "user": "dana", "password": "hunter2", "otp": "blue-42"}
    assert told("dana basic hunter2 blue-42", auth=auth) == f"dana basic {HIDDEN} {HIDDEN}"
    assert told("hunter2", passwords={"user": "hunter2"}) == HIDDEN
    assert told("sk_live_0123456789", auth={"user": "sk_live_0123456789", "password": ""}) == HIDDEN


@pytest.mark.parametrize(
    "ordinary", [["auth", "billing"], "max_tokens=4096, done", '{"total_tokens": 1234}']
)
def test_ordinary_data_near_a_secret_word_is_shown(ordinary):
    assert shown({"value": ordinary}) == {"value": ordinary}


def test_a_lone_header_and_a_short_password_in_a_form_are_hidden():
    stored = {"header": ["Authorization", "Bearer abc"], "form": "db_password=1234&keys=1234567"}
    assert shown(stored) == {
        "header": ["Authorization", HIDDEN],
        "form": f"db_password={HIDDEN}&keys={HIDDEN}",
    }


def test_a_key_in_a_result_counts_as_a_secret_only_if_it_looks_like_a_credential():
    stored = {"last_key": "in/2027.csv", "stripe_key": "sk_live_0123456789ab", "apiKey": "a/b c"}
    secrets = redactor.likely_secrets(json.dumps(stored))
    assert redactor.scrub(", ".join(stored.values()), secrets) == f"in/2027.csv, {HIDDEN}, {HIDDEN}"
