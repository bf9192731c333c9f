"""Secrets in command lines and environments, however they are written down."""

import json
import shlex
from subprocess import CalledProcessError

import pytest

from stoker.redaction.redactor import HIDDEN, Redactor

redactor = Redactor()
SECRET = "s3cret-x"
COMMANDS = [
    "psql --password={} -h db",
    "psql -h db --password {} shop",
    "tool --db-pass {}",
    "keytool -storepass {} -list",
    "java -Dspring.datasource.password={} -jar app.jar",
    "deploy --api-key={} --max-tokens 4096",
    "PGPASSWORD={} psql -h db",
    "env LANG=C PGPASSWORD={} psql",
    "docker run -e MYSQL_PWD={} -p 80:80 mysql",
    "docker run --env=DB_PASS={} app",
    "kubectl create secret generic db --from-literal=password={}",
    "helm install --set db.password={} shop",
    "helm install --set replicas=2,db.password={} shop",
    "mount -o user=dana,pass={} //files/share /mnt",
    "cat dump|PGPASSWORD={} psql",
    "/usr/bin/mysqldump -u root -p{} shop",
    "sshpass -p {} ssh -p 2222 host",
    "docker login -u dana -p {} registry",
    "redis-cli -p 6379 -a {} ping",
    "curl -u {} https://example.com",
    "curl -H 'Authorization: {}' -H 'Accept: text/csv' https://example.com",
]


def shown(value):
    return redactor.redact(json.dumps(value))


def copy_is_hidden(value, secret=SECRET):
    return redactor.scrub(f"got {secret}", redactor.secrets(json.dumps(value))) == f"got {HIDDEN}"


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "written",
    [
        str,
        shlex.split,
        lambda command: ["sh", "-c", f"cd /srv && {command}; echo done"],
        lambda command: str(CalledProcessError(1, command)),
        lambda command: str(CalledProcessError(1, shlex.split(command))),
        lambda command: json.dumps(shlex.split(command), separators=(",", ":")),
    ],
    ids=["text", "list", "script", "error", "error with a list", "JSON"],
)
def test_only_the_secret_of_a_command_is_hidden_with_its_copies(command, written):
    value = written(command.format(SECRET))
    assert json.dumps(shown(value)) == json.dumps(value).replace(SECRET, HIDDEN)
    assert copy_is_hidden(value)


@pytest.mark.parametrize(
    "secret", ["two words", "it's Z", 'aZ"Zb', "aZ&Zb;Z,Z)Z", "Z\\Z", "Z=Z==", ")Z", ",Z"]
)
def test_no_part_of_an_awkward_password_is_left(secret):
    quoted = shlex.quote(secret)
    lists = [["psql", "--password", secret, "shop"], ["psql", f"--password={secret}", "shop"]]
    texts = [f"psql --password {quoted} shop", f"A=1 PGPASSWORD={quoted} psql shop"]
    for value in (*lists, *map(repr, lists), *map(json.dumps, lists), *texts):
        left = str(shown(value))
        assert "shop" in left and "Z" not in left and "words" not in left, value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (["psql", "--password", 123456], ["psql", "--password", HIDDEN]),
        ('export PGPASSWORD="a b"; psql', f"export PGPASSWORD={HIDDEN}; psql"),
        ("psql --password='cut in the midd…", f"psql --password={HIDDEN}"),
        ("Login failed: user=dana db_pass=x", f"Login failed: user=dana db_pass={HIDDEN}"),
        ("Failed, db_pass=a&b, user=dana", f"Failed, db_pass={HIDDEN}, user=dana"),
        ("Login(user=dana, password=hunter2)", f"Login(user=dana, password={HIDDEN})"),
        ("mysql -p'a b' shop", f"mysql -p{HIDDEN} shop"),
        ("psql --password \\\n  x", f"psql --password \\\n  {HIDDEN}"),
        (["psql", "--password", "-x7Q_b"], ["psql", "--password", HIDDEN]),
        ("{'SENDGRID_KEY':'x'} signing_key=x", f"{{'SENDGRID_KEY':{HIDDEN}}} signing_key={HIDDEN}"),
        ([{"key": "STRIPE_KEY", "value": "x"}], [{"key": HIDDEN, "value": HIDDEN}]),
        ("Login(user='dana', dbpassword='a b')", f"Login(user='dana', dbpassword={HIDDEN})"),
        ("{'LANG': 'C', 'PGPASSWORD': 'x'}", f"{{'LANG': 'C', 'PGPASSWORD': {HIDDEN}}}"),
        ([{"name": "PGPASSWORD", "value": "x"}], [{"name": "PGPASSWORD", "value": HIDDEN}]),
    ],
)
def test_other_ways_to_write_an_environment_or_a_command(value, expected):
    assert shown(value) == expected


@pytest.mark.parametrize(
    "value",
    [
        "psql --no-password shop -p 5432",
        "psql --password -h db",
        "docker login --password-stdin registry",
        "restic --password-file /etc/restic backup",
        "mysql -u root -p shop -P 3306",
        "mysql shop; mkdir -pv out",
        "curl --user-agent shop https://example.com",
        "run --bypass cache --pass-rate 0.9 --tokenizer bert MAX_TOKENS=100 PASS_RATE=1",
        "Cache miss for key=user:7 in Object(key='a.csv') {'Key': 'a.csv'}",
        "Lookup failed, last_key=17, token=None",
        "ffmpeg -i a.mp4 -pass 1 out.mp4 pass=12 fail=0",
        "a well-kept-secret garden, a one-pass sort",
        'run(["psql", "--password", password])',
        ["psql", "--password", "--host", "db"],
        ["ls", "-p", "password", "token"],
        [{"name": "LANG", "value": "C"}],
    ],
)
def test_a_command_without_a_secret_is_shown(value):
    assert shown(value) == value


@pytest.mark.parametrize(
    "piece",
    [
        " -a",
        " --pass",
        " PW='",
        "mysql ",
        "'-H', '",
        " PW=&a",
        " PW=;",
        "=a",
        "(a",
        " pw=",
        "a(pw=",
        ",pw=,",
        "\n  ",
    ],
)
def test_awkward_commands_take_linear_time(piece):
    text = piece * 50_000 + f"\npsql --password {SECRET}"
    assert redactor.scrub(text).endswith(f"--password {HIDDEN}")


def test_a_stored_job_shows_and_finds_none_of_them(scene):
    argv = ["psql", "--password", "in-a-list"]
    job = scene.send.enqueue(dbpassword="run-together", argv=argv, shell="PGPASSWORD=in-env psql")
    everything = f"{scene.admin.job(job.id)} {scene.admin.jobs()} {list(scene.admin.export())}"
    for secret in ("run-together", "in-a-list", "in-env"):
        assert secret not in everything
        assert scene.found(secret) == []
    assert scene.found("psql") == [job.id]
