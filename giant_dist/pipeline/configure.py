"""Turns presets, files and `key=value` assignments into checked settings."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, Literal, NamedTuple, get_args, get_origin

import yaml

from giant_dist.config import Config, flatten
from giant_dist.data.dataset import Dataset
from giant_dist.errors import GiantError
from giant_dist.models.registry import MODELS, SECTIONS, model_spec, specs_of_run
from giant_dist.storage.location import Location

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"ranker": "lightgcn"} | {name: dict(section.paper) for name, section in SECTIONS.items()}
}
SEARCH = "search"
"""The section of a settings file that only `tune` reads."""
_DERIVED = ("ranker", "rater", "device", "layout")

Changes = list[tuple[str, Any]]
"""Names and values, as the user gave them. Later ones win."""


class Setting(NamedTuple):
    key: str
    """The full name, such as `giant.k`."""
    owner: object
    name: str
    kind: Any

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.name)


def default_config() -> Config:
    return Config({name: section() for name, section in SECTIONS.items()})


def build_config(
    preset: str | None = None, file: str | None = None, assignments: Iterable[str] = ()
) -> Config:
    return config_of(read_changes(preset, file, assignments))


def read_changes(preset: str | None, file: str | None, assignments: Iterable[str]) -> Changes:
    """Return the changes of a preset, then of a YAML file, then of `key=value` assignments."""
    if preset is not None and preset not in PRESETS:
        raise GiantError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    changes = list(flatten(PRESETS[preset])) if preset else []
    changes += flatten({key: value for key, value in read_file(file).items() if key != SEARCH})
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise GiantError(f"--set takes key=value, not {assignment!r}")
        changes.append((key.strip(), value.strip()))
    # The `config.yaml` of a model of format 2 has the layout that `rows` has replaced.
    return [("layout", "rows") if change == ("layout", "ddp") else change for change in changes]


def chosen_keys(file: str | None, assignments: Iterable[str]) -> list[str]:
    """Return the names of the settings that the user chose one by one.

    A file that lists most of all settings is a record, such as a model's `config.yaml`, and no such choice.
    """
    of_file = [key for key, _ in read_changes(None, file, ())]
    is_record = 2 * len(of_file) > len(list(flatten(default_config().to_dict())))
    return ([] if is_record else of_file) + [key for key, _ in read_changes(None, None, assignments)]


def config_of(changes: Changes) -> Config:
    config = default_config()
    # The model goes first, because it decides what a plain name such as `epochs` means.
    of_model = [change for change in changes if change[0].lower() == "model"]
    others = [change for change in changes if change[0].lower() != "model"]
    _apply(config, of_model + others)
    # Some defaults follow from the user's values, which are then applied again so that they win.
    spec = model_spec(config)
    implied = {name: dict(section.implied_defaults()) for name, section in config.sections.items()}
    _apply(config, [*spec.defaults.items(), *flatten(implied), *others])
    spec.check_settings(config)
    return config


def _apply(config: Config, changes: Changes) -> None:
    for key, value in changes:
        setting = find_setting(config, key)
        setattr(setting.owner, setting.name, convert(key, value, setting.kind))


def read_file(path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    file = Location.of(path)
    if not file.exists():
        raise GiantError(f"no settings file at {file}")
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise GiantError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise GiantError(f"{file} must hold `name: value` lines")
    return settings


def own_section(config: Config) -> str:
    """Return the section whose settings go by their plain names. For a model without one, that is GIANT's."""
    settings = model_spec(config).settings
    return settings.section if settings else "giant"


def is_derived(key: str) -> bool:
    """Return whether a run may put a value of its own in place of this setting's."""
    section, _, name = key.rpartition(".")
    return name in (SECTIONS[section].derived if section else _DERIVED)


def parameters_of(config: Config, dataset: Dataset, used: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the general settings and those of the run's models, by the names that a tracker shows.

    The derived ones are left out until their `used` values are known, since MLflow never changes a parameter.
    """
    specs = specs_of_run(config, dataset.manifest["counts"])
    sections = {"", *(spec.settings.section for spec in specs if spec.settings)}
    values = {key: value for key, value in flatten(config.to_dict()) if not is_derived(key)} | dict(
        used or {}
    )
    if not config.memory_gb:
        del values["memory_gb"]
    shown = {key: value for key, value in values.items() if key.rpartition(".")[0] in sections}
    return {key.removeprefix(f"{own_section(config)}."): value for key, value in shown.items()}


def short_description(config: Config) -> str:
    """Return the model's name, and the first few settings that differ from its defaults."""
    defaults, own = dict(flatten(config_of([("model", config.model)]).outcome())), f"{own_section(config)}."
    changed = [
        f"{key.removeprefix(own)}={value}"
        for key, value in flatten(config.outcome())
        if value != defaults[key] and key not in ("rater", "word_vectors")
    ]
    return " ".join([config.model, *changed[:3]])


def all_settings(config: Config) -> dict[str, Setting]:
    """Return every setting by its full name."""
    retrievers = [name for name, spec in MODELS.items() if spec.role != "rater"]
    one_of: Any = Literal
    kinds = {"model": one_of["auto", *MODELS], "ranker": one_of["auto", *retrievers]}
    settings = [
        Setting(field.name, config, field.name, kinds.get(field.name, field.type))
        for field in fields(config)
        if field.name != "sections"
    ]
    for name, section in config.sections.items():
        settings += [
            Setting(f"{name}.{each.name}", section, each.name, each.type) for each in fields(section)
        ]
    return {setting.key: setting for setting in settings}


def find_setting(config: Config, key: str) -> Setting:
    known, own = all_settings(config), own_section(config)
    for candidate in (key.lower(), f"{own}.{key}".lower()):
        if candidate in known:
            return known[candidate]
    close = [name for name in known if name.endswith(f".{key}")] or difflib.get_close_matches(
        key if "." in key else f"{own}.{key}", known, n=1, cutoff=0.8
    )
    hint = f"did you mean {close[0]}?" if close else "docs/reference.md lists them"
    raise GiantError(f"unknown setting {key!r} for --model {config.model}: {hint}")


def convert(key: str, value: object, kind: Any) -> Any:
    text = "" if value is None else str(value)
    if kind is str:
        return text
    if kind is bool or get_origin(kind) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(kind) or (True, False)}
        if text.lower() not in choices:
            raise GiantError(f"{key} must be one of {', '.join(choices)}, not {text!r}")
        return choices[text.lower()]
    number_type, (low, high) = get_args(kind)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high or (number_type is int and not number.is_integer()):
        noun = "a whole number" if number_type is int else "a number"
        raise GiantError(f"{key} must be {noun} from {low:g} to {high:g}, not {text!r}")
    return number_type(number)
