import pytest

from attach_repl.server.shared.masking import mask, mask_command


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://me:p@ss@db/shop?sslmode=off", "postgres://me:***@db/shop?sslmode=off"),
        ("redis://:pw@db:6379/0", "redis://:***@db:6379/0"),
        ("/login?next=/&access_token=abc&x=1", "/login?next=/&access_token=***&x=1"),
        ("host=db password='a b' user=me", "host=db password=*** user=me"),
        ("--env=SECRET_KEY=abc", "--env=SECRET_KEY=***"),
        ("http://localhost:8000/a@b author=me max_tokens=5 bypass=1", None),
    ],
)
def test_text(text, masked):
    assert mask(text) == (masked or text)


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        (["--password=a b", "--port=1"], ["--password=***", "--port=1"]),
        (["--api-key", "abc", "app"], ["--api-key", "***", "app"]),
        (["--no-auth", "--reload"], ["--no-auth", "--reload"]),
        (["-H", "Authorization: Bearer abc"], ["-H", "Authorization: ***"]),
        (["--IdentityProvider.token=abc"], ["--IdentityProvider.token=***"]),
        (["-b", "amqp://me:pw@host"], ["-b", "amqp://me:***@host"]),
    ],
)
def test_commands(command, masked):
    assert mask_command(command) == masked
