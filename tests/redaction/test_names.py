"""Real names of both sorts: those of secrets, and ordinary ones that resemble them."""

import json

import pytest

from stoker.redaction.redactor import HIDDEN, Redactor

SECRET = """
    dbpassword newpassword oldpassword currentpassword repassword userPassword adminpassword
    passwordhash passwordconfirm password1 PGPASSWORD PGSSLPASSWORD SQLCMDPASSWORD SSHPASS MYSQL_PWD
    javax.net.ssl.keyStorePassword htpasswd smbpasswd sslpassphrase gpgpassphrase dbpwd newpwd
    pass PASS db_pass dbPass DB_PASS dbpass DBPASS pass2 smtp_pass RABBITMQ_DEFAULT_PASS sa_pass
    ansible_become_pass ansible_ssh_pass storepass keypass requirepass masterauth userpass newpass
    QA_PASS DB_PASS_RO db_pass_replica credentialsjson privatekeypem
    db_pass_old DB_PASS_PROD pass_hash passhash passConfirm pw db_pw rootpw bindpw pw_hash pwhash
    DOCKER_CREDS_PSW pswd userpswd passw creds awscreds aws_creds dbcredentials
    csrftoken csrfmiddlewaretoken idtoken githubtoken GHTOKEN sessiontoken bottoken tokenvalue
    minio_tokens access_tokens max_password_tokens_hash appsecret jwtsecret webhooksecret TOTPSECRET
    secretstring xapikey awssecretaccesskey sshkey appkey privkey masterkey licensekey signingkey
    encryptionkey passkey authkey basicauth authheader idjwt sessioncookie setcookie
"""
ORDINARY = """
    bypass BYPASS by_pass cache_bypass compass encompass overpass underpass surpass trespass lowpass
    high_pass bandpass multipass passenger passengers passenger_id passport passport_number passage
    passive passed passing passes num_passes passthrough pass_through pass_rate passRate PASS_RATE
    pass_count pass_id pass_number pass_fail pass_at_k pass_context test_pass_rate first_pass
    secondPass 2nd_pass two_pass forward_pass render_pass boarding_pass season_pass GIT_ASKPASS
    passwordless passwordless_login upward stopword stopwords ship_weight top_words pwm pwa pw_uid
    max_tokens maxTokens MAX_TOKENS maxtokens max_new_tokens max_completion_tokens num_tokens
    n_tokens total_tokens prompt_tokens completion_tokens input_tokens output_tokens token_count
    token_limit tokens_used tokenizer tokenize tokenized detokenize subtokens betoken tiktoken
    secretary secretariat secretion secretive undersecretary nonsecret sacred credit accredited
    monkey donkey turkey hockey jockey whiskey hotkey turnkey keyword keywords keyboard keynote
    keyframe keycode keyspace keyvalue pubkey rowkey sortkey l_orderkey author authority authored
    coauthor authentic preauthorization pallbearer cookiecutter class mass grass glass
"""


def hidden_among(names, redactor):
    """Each name is alone in its value, so that the prefilter must notice it."""
    return [name for name in names if redactor.redact(json.dumps({name: "x"}))[name] == HIDDEN]


def test_run_together_and_abbreviated_names_are_secret():
    assert hidden_among(SECRET.split(), Redactor()) == SECRET.split()


def test_ordinary_names_are_not():
    assert hidden_among(ORDINARY.split(), Redactor()) == []


@pytest.mark.parametrize(
    ("listed", "secret", "ordinary"),
    [
        (["password"], "db_pass dbpwd PGPASSWORD", "token creds"),
        (["iban", "pin", "ssn", "salary"], "useriban newpin spousessn basesalary", "spin db_pass"),
        (["max_tokens", "first_pass"], "maxTokens first_pass", "tokens second_pass"),
    ],
)
def test_own_names_follow_the_same_rules(listed, secret, ordinary):
    assert hidden_among(f"{secret} {ordinary}".split(), Redactor(listed)) == secret.split()


def test_results_of_tests_are_no_passwords():
    results = [{"pass": True}, {"pass": 12, "fail": 1}, {"lint_pass": False}]
    assert Redactor().redact(json.dumps([*results, {"pass": 4821}])) == [*results, {"pass": HIDDEN}]


@pytest.mark.parametrize("piece", ["a", "max_", "db", "pass_", "old_", "tokens"])
def test_a_huge_name_takes_linear_time(piece):
    assert Redactor().is_secret_name(piece * 30_000 + "_dbpass")
