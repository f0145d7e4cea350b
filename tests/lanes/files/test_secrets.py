from lanes.files import PLACEHOLDER, Redactor, SecretFiles
from lanes.files.redaction import secrets_in_files


def test_copies_and_variants_of_secret_files_are_hidden_and_lookalikes_are_not():
    names = [".env", "prod.env", ".envrc", ".netrc", ".pgpass", ".npmrc", "id_rsa", "tls.key", "secrets.yaml"]
    forms = ["{}", "{}~", "#{}#", ".#{}", ".{}.swp", "{}.bak", "{}.old.2", "{}.~1~", "{} copy", "{}_BASE_71"]
    hidden = [form.format(name) for name in names for form in forms]
    hidden += [".env-production", ".env_local", ".env2", "id_ed25519_work", "credentials (1).json"]
    hidden += [".envs/.production/.django", ".env.d/x", ".secrets/db"]
    shown = [
        ".envs/py/bin/python",
        ".env/bin/python",
        ".environment.py",
        ".envoy.yaml",
        ".env-example",
        ".env.dist",
        "id_rsa.pub",
        "id_rsa_test.go",
    ]
    shown += ["credentials.py", "credentials.test.js", "secrets.py", "env.py", "a.keymap", "vite.env.d.ts"]
    assert [name for name in hidden + shown if SecretFiles().hides(f"a/{name}")] == hidden


def test_passwords_without_a_name_and_the_lines_of_a_private_key_are_found():
    key_line, certificate_line = "MIIEow1" * 9, "MIIDdz2" * 9
    files = [
        "machine example.com login me password made-up-1",
        "machine example.com\n  password made-up-2",
        "db.example.com:5432:shop:me:made-up-3",
        "9f8e7d6c5b4a3928/1706=\n",
        f"-----BEGIN PRIVATE KEY-----\n{key_line}\n-----END PRIVATE KEY-----",
        f"-----BEGIN CERTIFICATE-----\n{certificate_line}\n-----END CERTIFICATE-----",
    ]
    found = set(secrets_in_files(map(str.encode, files)))
    assert found == {"made-up-1", "made-up-2", "made-up-3", "9f8e7d6c5b4a3928/1706=", key_line}


def test_each_of_many_values_is_found_at_any_offset():
    values = [f"k{number:07}" + "x" * (number % 5) for number in range(100)]
    redact = Redactor(values)
    for value in values:
        assert [redact(" " * offset + value).strip() for offset in range(5)] == [PLACEHOLDER] * 5
