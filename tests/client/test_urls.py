"""PostgreSQL URLs, as libpq and other programs write them."""

from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from stoker import ConfigurationError, Stoker
from stoker.storage.dialects.postgres.url import parse


def report(number: int = 0):
    return number


def given(url):
    defaults = parse("postgresql://").options
    return dict(parse(url).options.items() - defaults.items())


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "/db",
        "host",
        "host:5433",
        ":5433/db",
        "ann@/db",
        "ann:s3%40cret@host/my%20db",
        "ann:s3cret@one:1,two:2,[::1]:3/db?target_session_attrs=read-write",
        "one,two:2/db",
        "one,two/db?port=7",
        "[2001:db8::1234]/db",
        "[fe80::1%25eth0]:5432/db",
        "%2Fvar%2Flib%2Fpostgresql/db",
        "ann@%2Ftmp:5433,%2Frun:5434/db",
        "%40abstract/db",
        "/db?host=/var/run/postgresql&port=5433",
        "/db?host=one,two&port=1,2",
        "/db?host=::1",
        "ignored/ignored?host=real&dbname=real",
        "host:5432/db?user=ann@eu&password=s3+cret",
        "host/team@eu",
        "?service=jobs",
        "host/db?options=-c%20search_path%3Djobs&ssl=true",
        "host/db?requiressl=1",
    ],
)
def test_a_url_means_what_it_means_to_libpq(rest):
    url = f"postgresql://{rest}"
    assert given(url) == conninfo_to_dict(url)
    assert "cret" not in parse(url).location + repr(parse(url))


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("host=one:1&host=two:2", {"host": "one,two", "port": "1,2"}),
        ("host=one:1", {"host": "one", "port": "1"}),
        ("options=-c+jit%3Doff&sslmode=", {"options": "-c jit=off"}),
        ("sslmode=require&supa=base-pooler.x&pgbouncer=true", {"sslmode": "require"}),
        ("schema=public&connection_limit=1&pool_timeout=0&socket_timeout=5", {}),
        ("sslaccept=accept_invalid_certs", {}),
        ("sslaccept=strict", {"sslmode": "verify-full", "sslrootcert": "system"}),
        ("sslaccept=strict&sslcert=ca.pem", {"sslmode": "verify-full", "sslrootcert": "ca.pem"}),
    ],
)
def test_parameters_of_other_programs_are_translated_or_dropped(query, options):
    assert given(f"postgresql://?{query}") == options


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("ann:s3cret/db", "numeric port"),
        ("ann:s3cret@host/db?sslidentity=me.p12", "cannot read a PKCS #12 file"),
        ("ann:s3cret@[::1/db", "cannot be read"),
        ("ann:s3cret@host/db?sslmod=require", "does not know: sslmod"),
        ("host/db?password=s3&cret=x", "does not know"),
        ("ann:s3cret@/db?host=a,b,c&port=1,2", "one for each host"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(rest, reason):
    with pytest.raises(ConfigurationError, match=reason) as refusal:
        parse(f"postgresql://{rest}")
    assert "cret" not in str(refusal.value)


def test_a_socket_directory_may_stand_for_the_host(postgres, postgres_url):
    url = postgres_url.replace("127.0.0.1", quote(str(postgres.directory), safe=""))
    with closing(Stoker(url)) as app:
        assert app.task(report).enqueue().state == "enqueued"
        assert app.database.location == url


@pytest.mark.parametrize(("exists", "schema"), [(False, "My shop"), (True, "public")])
def test_schema_holds_new_tables_and_old_ones_are_still_found(postgres_url, exists, schema):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        if exists:
            connection.execute('CREATE SCHEMA "My shop"')
            with closing(Stoker(postgres_url)) as app:
                app.task(report).enqueue()
        with closing(Stoker(f"{postgres_url}?schema=My%20shop")) as app:
            app.task(report).enqueue()
            assert app.admin.counts()["enqueued"] == 1 + exists
        query = "SELECT schemaname FROM pg_tables WHERE tablename = 'stoker_jobs'"
        assert connection.execute(query).fetchall() == [(schema,)]
