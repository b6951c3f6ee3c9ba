"""The options that several commands share, and the settings and saved models that they stand for."""

import dataclasses
import functools
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perceptide.cli.values import DURATION, NAMES, SIZE, size_text
from perceptide.errors import PerceptideError
from perceptide.settings import (
    InputSettings,
    ModelSettings,
    RegistrySettings,
    Secret,
    WindowSettings,
    fold_label,
)

if TYPE_CHECKING:
    from perceptide.model.model import Model

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_NO_FLAGS = "renamed", "encoder_checksum", "dimensions"
_REGISTRY_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[\w./~%:-]*)?", re.ASCII)
_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)


def option_group(argument: str, build: Command, *options: Decorator) -> Decorator:
    """A decorator that adds `options`, and hands the command one ready object for them all.

    The command gets `argument=build(**options that have a value)`. A ValueError from `build` is a UsageError.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in names}
            try:
                built = build(**{name: value for name, value in values.items() if value is not None})
            except ValueError as error:
                raise click.UsageError(f"{error}.") from error
            return command(**arguments, **{argument: built})

        decorated: Any = gather
        for option in reversed(options):
            decorated = option(decorated)
        names = [option.name for option in decorated.__click_params__[-len(options) :]]
        return decorated

    return decorate


def _model_choices(**choices: Any) -> dict[str, Any]:
    ModelSettings(**choices)
    return choices


def _registry_settings(registry: str | None = None, **given: Any) -> RegistrySettings | None:
    """Check the `--registry*` options. No message quotes a value, which may be a secret."""
    values = {name.removeprefix("registry_"): value for name, value in given.items()}
    if not registry:
        if values:
            raise ValueError(f"--registry-{next(iter(values))} needs --registry")
        return None
    urls = [url.strip() for url in registry.split(",")]
    if not all(map(_REGISTRY_URL.fullmatch, urls)):
        raise ValueError(
            "--registry takes a URL such as https://registry:8081, with no credentials in it: "
            "those go in --registry-username and --registry-password"
        )
    if ("username" in values) != ("password" in values) or {"password", "token"} <= values.keys():
        raise ValueError("Give either --registry-username with --registry-password, or --registry-token")
    if "token" in values and not re.fullmatch(r"\s*[!-~]+\s*", values["token"]):
        raise ValueError("--registry-token must be one word of ASCII, without `Bearer`")
    if "key" in values and "cert" not in values:
        raise ValueError("--registry-key needs --registry-cert")
    if values.keys() & {"ca", "cert"} and not all(url.startswith("https") for url in urls):
        raise ValueError("--registry-ca and --registry-cert need a --registry that begins with https://")
    if "password" in values:
        values["password"] = Secret(values["password"])
    if "token" in values:
        values["token"] = Secret(values["token"].strip())
    return RegistrySettings(",".join(urls), **values)


def _input_settings(**values: Any) -> InputSettings:
    registry = {name: values.pop(name) for name in list(values) if name.startswith("registry")}
    settings = InputSettings(**values, registry=_registry_settings(**registry))
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=settings.encoding)
    except LookupError:
        raise ValueError(
            f"--encoding {settings.encoding!r} is unknown; try latin-1, cp1252 or utf-16"
        ) from None
    return settings


model_options = option_group(
    "model_choices",
    _model_choices,
    click.option("--labels", type=NAMES, help="The only labels allowed. [default: any, up to 1,024]"),
    click.option(
        "--multi-label/--no-multi-label", default=None, help="Let an event have several labels, or none."
    ),
    click.option(
        "--balance/--no-balance", default=None, help="Make every label count equally, however rare."
    ),
    click.option(
        "--memory",
        type=SIZE,
        help=f"The most that the model may take. [default: {size_text(ModelSettings.memory)}]",
    ),
    click.option(
        "--forget-on-drift/--no-forget-on-drift",
        default=None,
        help="Fade the model when drift is found. Without it, drift is only reported.",
    ),
    click.option(
        "--encoder",
        metavar="NAME",
        help="A pretrained text encoder: a Hugging Face name such as Xenova/all-MiniLM-L6-v2, or a folder.",
    ),
)

_REGISTRY_OPTIONS = (
    click.option(
        "--registry", metavar="URL", help="A Schema Registry, for records in Avro, Protobuf or JSON Schema."
    ),
    click.option("--registry-username", metavar="NAME", help="The registry's user or API key."),
    click.option("--registry-password", metavar="SECRET", help="Best given as PERCEPTIDE_REGISTRY_PASSWORD."),
    click.option("--registry-token", metavar="SECRET", help="A bearer token, in place of a password."),
    click.option("--registry-ca", type=_PEM, help="PEM authorities to trust. [default: the public ones]"),
    click.option("--registry-cert", type=_PEM, help="A PEM client certificate for the registry."),
    click.option("--registry-key", type=_PEM, help="Its PEM key. [default: in the certificate's file]"),
)
registry_options = option_group("registry", _registry_settings, *_REGISTRY_OPTIONS)

input_options = option_group(
    "input_settings",
    _input_settings,
    click.option("--format", metavar="NAME", help="How events are written. [default: auto]"),
    click.option("--encoding", metavar="NAME", help="The text encoding. [default: utf-8]"),
    click.option("--text-field", metavar="PATH", help="The field or column that holds the text."),
    click.option("--label-field", metavar="PATH", help="The field or column that holds the label."),
    click.option("--id-field", metavar="PATH", help="The field or column that holds the id."),
    click.option("--keep", type=NAMES, help="Fields to copy into each prediction's `input`."),
    click.option(
        "--emoticon-labels/--no-emoticon-labels",
        default=None,
        help="Label posts by their emoticons, and take those out of the text.",
    ),
    *_REGISTRY_OPTIONS,
)

split_by_option = click.option(
    "--split-by", metavar="PATH", help="Also count predictions for each value of this field, such as a brand."
)

window_options = option_group(
    "window_settings",
    WindowSettings,
    click.option(
        "--window", "seconds", type=DURATION, help="How long an event waits for a late label. [default: 1h]"
    ),
    click.option(
        "--window-size",
        "size",
        type=SIZE,
        help=f"The most that waiting events may take. [default: {size_text(WindowSettings.size)}]",
    ),
)

saved_state_option = click.option(
    "--state",
    required=True,
    type=click.Path(path_type=Path),
    help="The state folder to read, or a file that Classifier.save wrote.",
)


def saved_model(state: Path) -> Model:
    """The model in a state folder. Reading takes no lock, and so works while a worker runs there."""
    from perceptide.state.folder import StateFolder

    if loaded := StateFolder(state).load():
        return loaded.model
    problem = "holds no checkpoint" if state.is_dir() else "does not exist"
    raise PerceptideError(
        f"The state folder {state} {problem}. Train a model with `perceptide train FILE --state {state}`, "
        "or wait for the worker's first checkpoint."
    )


def chosen_settings(choices: dict[str, Any], stored: ModelSettings | None, place: str = "") -> ModelSettings:
    """The settings to run with: a saved model's if there is one at `place`, else defaults and `choices`.

    Raises PerceptideError where a choice contradicts the saved model, or names an encoder that is unfit.
    """
    from perceptide.model.start import with_encoder
    from perceptide.text.encoder import encoder_with

    if stored is None:
        return with_encoder(ModelSettings(**choices))
    asked = dataclasses.replace(stored, **choices)
    if asked.encoder and stored.encoder:  # Only the files matter, under whatever name.
        if "encoder" in choices:
            encoder_with(stored.encoder_checksum, asked.encoder)
        asked = dataclasses.replace(asked, encoder=stored.encoder)
    for name in choices:
        if _comparable(asked, name) != _comparable(stored, name):
            raise PerceptideError(
                f"The model in {place or 'the state folder'} was made with {_as_flag(stored, name)}, but "
                f"{_as_flag(asked, name)} was given. Leave that option out, start a new model elsewhere, "
                "or change a group's settings with `perceptide publish`."
            )
    return stored


def shown_settings(settings: ModelSettings) -> dict[str, Any]:
    """The settings by name, without the bulk of the labels' vectors."""
    return {name: value for name, value in dataclasses.asdict(settings).items() if name != "label_vectors"}


def as_flags(settings: ModelSettings) -> str:
    """The options that give these settings."""
    given = (name for name, value in shown_settings(settings).items() if value)
    flags = [_as_flag(settings, name) for name in given if name not in _NO_FLAGS]
    return " ".join(flags + [f"--rename {old}={new}" for old, new in settings.renamed])


def input_flags(settings: InputSettings) -> list[str]:
    """The options that differ from their defaults. A report may be shared, so the registry's are left out."""
    settings = dataclasses.replace(settings, registry=None)
    names = (name for name, default in vars(InputSettings()).items() if getattr(settings, name) != default)
    return [_as_flag(settings, name) for name in names]


def _comparable(settings: ModelSettings, name: str) -> object:
    return set(map(fold_label, settings.labels)) if name == "labels" else getattr(settings, name)


def _as_flag(settings: ModelSettings | InputSettings, name: str) -> str:
    flag = name.replace("_", "-")
    match getattr(settings, name):
        case bool(on):
            return f"--{flag}" if on else f"--no-{flag}"
        case int(size):
            return f"--{flag} {size_text(size)}"
        case str(text):
            return f"--{flag} {text}" if text else f"no --{flag}"
        case names:
            return f"--{flag} {','.join(names)}" if names else f"no --{flag}"
