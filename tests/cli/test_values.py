import click
import pytest

from perceptide.cli.values import ADDRESS, DURATION, NAMES, SIZE, size_text


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        (SIZE, "512MB", 512 << 20),
        (SIZE, "1.5 GiB", 3 << 29),
        (SIZE, "64m", 64 << 20),
        (SIZE, "1048576", 1 << 20),
        (DURATION, "30", 30),
        (DURATION, ".5", 0.5),
        (DURATION, "250ms", 0.25),
        (DURATION, "5m", 300),
        (DURATION, "7d", 604800),
        (ADDRESS, "0.0.0.0:80", ("0.0.0.0", 80)),
        (ADDRESS, "[::1]:8080", ("::1", 8080)),
        (ADDRESS, ":8080", ("127.0.0.1", 8080)),
        (ADDRESS, "8080", ("127.0.0.1", 8080)),
        (NAMES, "a, b c,", ("a", "b c")),
    ],
)
def test_values_are_read_as_people_write_them(kind, typed, value):
    assert kind(typed) == value


@pytest.mark.parametrize(
    ("kind", "typed"),
    [
        *[(SIZE, typed) for typed in ("", "lots", "-1MB", "5 parsecs", "9" * 400)],
        *[(DURATION, typed) for typed in ("nan", "inf", "-5", "1h30m", "9" * 30)],
        *[(ADDRESS, typed) for typed in ("localhost", "host:99999", "::1:80", "http://host:80")],
    ],
)
def test_a_wrong_value_is_a_wrong_call(kind, typed):
    with pytest.raises(click.BadParameter):
        kind(typed)


@pytest.mark.parametrize("typed", ["12B", "1000kB", "1.5MB", "512MB", "64GB"])
def test_sizes_are_shown_as_they_are_typed(typed):
    assert size_text(SIZE(typed)) == typed
