"""The quick tests that skip a search for secrets never change what is hidden."""

import json
import random
import re
import sys

import pytest

from stoker.redaction.copies import distinctive_secrets, record_copies
from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.names import SecretNames
from stoker.redaction.prefilter import FOLDS_TO_ASCII
from stoker.redaction.redactor import DEFAULT_SECRET_NAMES, Redactor, _spellings
from stoker.runtime.context import CurrentJob, Runtime
from stoker.values.stored_json import to_text

NAME_LISTS = {
    "default": DEFAULT_SECRET_NAMES,
    "abbreviated": ("password", "credential"),
    "own": ("card_number", "2fa", "pin2", "Straße", "ssn", "file_id", "n"),
    "not ascii": ("пароль", "clé secrète", "密码"),
    "none": (),
}
SEPARATORS = ["", "", "", *'_-.%[] \n\t\b\x01"\\/\u2013\u00a0']
LOOKALIKES = {"ss": "ß", "k": "\u212a", "s": "\u017f", "fi": "\ufb01", "st": "\ufb06"}
PIECES = [*"=&?;:@/'\" \n\\,[]{}#é", "://", "user", "s3cret-value", "1234567", "x"]
FORMS = [
    "{name}={value}",
    "https://host/path?page=2&{name}={value}",
    "host=db {name}='{value}'",
    '{{"{name}": "{value}"}}',
    '{{"{name}" :["{value}"]}}',
    "redis://{noise}:{value}@cache",
    "amqp://user:{noise}{value}{noise}@broker",
    "{noise}{name}{noise}{value}",
    "{value}",
    "run {name}={value} psql",
    "psql --{name} {value}",
    "psql --opt={name}={value}",
    "['psql', '-{name}', '{value}']",
    "Login(user, {name}='{value}')",
    "{{'{name}': '{value}'}}",
    "curl -H '{name}: {value}'",
    "{name}: {value}",
    "[db]\n{name}  = {value}",
    "mysql{noise} -p{value}",
]


class Samples(random.Random):
    """Values in which one secret is likely, so that no other can cover for a miss."""

    def __init__(self, names):
        super().__init__(1)
        self.names = [*(names or ["token"]), *SecretNames(names).abbreviations]

    def name(self):
        name = self.choice(self.names).replace("_", self.choice(SEPARATORS))
        if self.random() < 0.3:
            at = self.randrange(len(name))
            name = name[:at] + self.choice(SEPARATORS) + name[at:]
        name = self.choice([str, str.upper, str.title, str.swapcase])(name)
        if self.random() < 0.3:
            name = name.replace(*self.choice(list(LOOKALIKES.items())))
        before, after = (self.choice(["", "my" + self.choice(SEPARATORS)]) for _ in range(2))
        return before + name + self.choice(["", "s", "es", *SEPARATORS]) + after

    def noise(self):
        return "".join(self.choices(PIECES, k=self.randrange(3)))

    def text(self):
        value = self.choice(["s3cret-value", "12345678", self.noise()])
        form = self.choice(FORMS).format(name=self.name(), value=value, noise=self.noise())
        return self.noise() + form + self.noise()

    def value(self):
        secret = self.choice(["s3cret-value", 12345678, ["s3cret-value"], "Bearer s3cret-value"])
        return self.choice(
            [
                self.text(),
                {self.text(): 1},
                {self.name(): secret},
                [self.name(), secret],
                [[self.name(), secret]],
                ["psql", f"--{self.name()}", secret],
                [self.choice(["/bin/redis-cli", "curl"]), self.choice(["-a", "-H"]), self.text()],
                ["curl", "--header", f"{self.name()}: s3cret-value"],
                {self.choice(["name", "Key"]): self.name(), "value": secret},
                json.dumps({self.name(): secret}, ensure_ascii=self.random() < 0.5),
                {self.choice(["$secret", "$unstored", "$other"]): secret},
                self.choice([float("nan"), float("-inf"), 1.5]),
            ]
        )

    def stored(self):
        value = self.value()
        value = self.choice([value, {"a": value}, {"a": [{"b": value}, "other"]}])
        if self.random() < 0.1:
            value = {"$detailed": [value, self.choice([{"copies": ["s3cret"]}, {"inside": {}}])]}
        if self.random() < 0.7:
            return to_text(value)
        text = json.dumps(value, indent=self.choice([None, 1]), separators=(" , ", " : "))
        return self.choice([text, text.replace("/", "\\/"), text.replace("e", "\\u0065")])


class SuspectsEverything:
    suspects_text = suspects_stored = staticmethod(lambda _text: True)


@pytest.mark.parametrize("names", NAME_LISTS.values(), ids=NAME_LISTS)
def test_the_prefilter_skips_only_text_with_nothing_to_hide(names):
    quick, thorough, samples = Redactor(names), Redactor(names), Samples(names)
    thorough._prefilter = SuspectsEverything()
    skipped = found = 0
    for _ in range(3000):
        stored, text = samples.stored(), samples.text() + samples.choice(["", "\ud800"])
        assert set(quick.secrets(stored)) == set(thorough.secrets(stored)), stored
        assert quick.redact(stored) == thorough.redact(stored), stored
        assert quick.scrub(text) == thorough.scrub(text), text
        skipped += not quick._prefilter.suspects_stored(stored)
        found += bool(quick.secrets(stored))
    assert min(skipped, found) > 100


def test_every_character_that_folds_to_ascii_is_listed():
    characters = "".join(map(chr, range(128, sys.maxunicode + 1)))
    cased = [each for each in characters if each.casefold() != each]
    folding = [each for each in cased if any(map(str.isascii, each.casefold()))]
    assert re.findall(FOLDS_TO_ASCII, characters) == folding


def test_ordinary_arguments_are_not_searched():
    order = {
        "email": "zoë@example.com",
        "url": "https://shop.example.com:8443/orders/7?page=2&ref=mail",
        "passenger_id": "a-b -1 - c",
        "ship_weight": {"login": "dana", "passport": "X-1"},
        "contact": "dana@example.com",
        "at": "2027-01-02T03:04:05Z",
        "items": [{"name": "keyboard", "note": 'The author said "size=XL"\n東京, Straße 1'}],
    }
    stored = to_text({"$detailed": [{"order": order}, {"inside": {"order": {"": ["note"]}}}]})
    assert not Redactor()._prefilter.suspects_stored(stored)


def test_more_names_than_one_pattern_holds_are_all_secret():
    names = ["".join(random.Random(seed).choices("abcdefgh", k=400)) for seed in range(40)]
    assert Redactor(names).redact(to_text({names[-1]: 1})) == {names[-1]: "[hidden]"}


def test_a_secret_that_needs_no_escape_has_one_spelling():
    for character in map(chr, range(256)):
        secret = f"abc{character}def"
        # The space makes it take the long way, and is escaped on its own.
        spelled = {each.removesuffix("%20").rstrip("+ ") for each in _spellings(f"{secret} ")}
        assert set(_spellings(secret)) == spelled


def test_a_job_marks_the_same_copies_as_a_full_search():
    samples, redactor = Samples(DEFAULT_SECRET_NAMES), Runtime.redactor
    marked = 0
    for _ in range(2000):
        args, result = samples.stored(), to_text({"said": samples.text()})
        job = CurrentJob((0, 0, "", "", 1, 0, args, None, None, 1), Runtime())
        secrets = distinctive_secrets(redactor.likely_secrets(args))
        assert job.mark_secret_copies(result) == record_copies(result, secrets, redactor)
        marked += job.mark_secret_copies(result) != result
    assert marked > 20


@pytest.mark.parametrize("others", [0, 200])
def test_known_secrets_are_skipped_only_where_none_occurs(others):
    samples = Samples(DEFAULT_SECRET_NAMES)
    secrets = KnownSecrets(["s3cret-value", "user", *(f"token-{n}" for n in range(others))])
    for _ in range(1000):
        text = samples.text() + samples.choice(["", "input_value='s3cr...alue', input_type="])
        assert secrets.may_occur_in(text) or not list(secrets.spans(text))
