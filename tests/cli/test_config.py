import click
import pytest
from click.testing import CliRunner

from perceptide.cli.config import config_key
from perceptide.cli.main import COMMANDS, load_command, main
from perceptide.cli.options import chosen_settings
from perceptide.errors import PerceptideError
from perceptide.settings import ModelSettings

MB = 1 << 20


@pytest.fixture
def parse(tmp_path, monkeypatch):
    """The options that a command would get from these arguments and this config file."""

    def parse(*arguments, config="", before=()):
        path = tmp_path / "perceptide.toml"
        path.write_text(config)
        monkeypatch.setenv("PERCEPTIDE_CONFIG", str(path))
        root = main.make_context("perceptide", [*before, *arguments])
        name, command, rest = main.resolve_command(root, list(arguments))
        return command.make_context(name, rest, parent=root).params

    return parse


def test_a_flag_beats_the_environment_which_beats_the_file(parse, monkeypatch):
    config = 'memory = "2MB"\nbalance = true'
    assert parse("pipe", config=config)["memory"] == 2 * MB
    assert parse("pipe", config=config)["balance"] is True
    monkeypatch.setenv("PERCEPTIDE_MEMORY", "3MB")
    monkeypatch.setenv("PERCEPTIDE_BALANCE", "false")
    assert parse("pipe", config=config)["memory"] == 3 * MB
    assert parse("pipe", config=config)["balance"] is False
    assert parse("pipe", "--memory=4MB", config=config)["memory"] == 4 * MB
    assert parse("pipe", "--balance", config=config)["balance"] is True


def test_a_commands_table_beats_the_top_level_and_other_commands_keys_are_ignored(parse):
    config = 'text_field = "a"\nport = 1\nwindow = 90\n[pipe]\ntext-field = "b"\n[run]\ntext-field = "c"'
    options = parse("pipe", config=config)
    assert (options["text_field"], options["seconds"]) == ("b", 90)


def test_the_file_can_supply_a_required_option(parse):
    assert parse("inspect", config='state = "models"')["state"].name == "models"


def test_a_list_in_the_file_may_hold_commas(parse):
    assert parse("pipe", config='labels = ["a, b", 1]')["labels"] == ("a, b", "1")


def test_shared_options_may_come_before_the_command(parse, monkeypatch):
    monkeypatch.setenv("PERCEPTIDE_LOG_FORMAT", "text")
    assert parse("pipe", before=["--log-format", "json"])["log_format"] == "json"


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (b"memroy = 1", "unknown key 'memroy'"),
        (b"memroy = 1", "Did you mean 'memory'?"),
        (b"[run]\nport = 1", "unknown key 'port' in [run]"),
        (b"[worker]\nmemory = 1", "unknown key 'worker'"),
        (b"memory = 512MB", "not valid TOML"),
        (b"\xff\xfe", "not valid TOML"),
        (b'memory = ["1MB"]', "takes a plain value"),
        (b'memory = "plenty"', "'plenty' is not a size"),
        (b'memory = "1kB"', "from 1MB to 64GB"),
        (b'encoding = "hex"', "--encoding"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, config, complaint):
    path = tmp_path / "perceptide.toml"
    path.write_bytes(config)
    result = CliRunner().invoke(main, ["--config", str(path), "pipe"])
    assert result.exit_code == 2
    assert complaint in result.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_help_and_a_variable_named_after_it(name):
    for option in load_command(name).params:
        if isinstance(option, click.Option):
            assert option.help
            assert option.envvar.lower() == f"perceptide-{config_key(option)}".replace("-", "_")


def test_a_saved_models_settings_hold_unless_contradicted():
    stored = ModelSettings(labels=("Good", "bad"), memory=8 * MB)
    assert chosen_settings({}, stored) == stored
    assert chosen_settings({"labels": ("BAD", "good"), "balance": False}, stored) == stored
    assert chosen_settings({"balance": True}, None) == ModelSettings(balance=True)
    with pytest.raises(PerceptideError, match="made with --memory 8MB, but --memory 16MB was given"):
        chosen_settings({"memory": 16 * MB}, stored)
