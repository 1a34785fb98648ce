"""Finds all the inputs of one job, detects their layouts, and checks that they go together."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from giant_dist.console import say
from giant_dist.errors import GiantError, WriteError
from giant_dist.preprocess.columns.layout import detect_layout
from giant_dist.preprocess.columns.names import AMAZON_2023, NoColumnsError, format_names
from giant_dist.preprocess.columns.unused import check_unused_columns
from giant_dist.preprocess.executor import Executor
from giant_dist.preprocess.parts import Scratch
from giant_dist.preprocess.readers.archives import unpack
from giant_dist.preprocess.readers.discovery import find_files
from giant_dist.preprocess.readers.files import InputFile
from giant_dist.preprocess.readers.roles import METADATA_ROLES, REVIEW_ROLES
from giant_dist.preprocess.readers.tables import Input, InputTable
from giant_dist.preprocess.settings import Settings
from giant_dist.preprocess.steps.convert import Conversion, naming_errors
from giant_dist.preprocess.steps.convert_all import convert_all
from giant_dist.preprocess.steps.tally import ConversionReport
from giant_dist.storage.location import Location

_MEMBER_PATH = re.compile(r"(.*\.(?:zip|xls[xmb]?|ods))/(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class InputGroups:
    reviews: list[list[Input]]
    """One group, or one for each of train, valid and test if the split is given."""
    metadata: list[Input]

    @classmethod
    def find(
        cls,
        reviews: Sequence[Sequence[str | InputTable]],
        metadata: Sequence[str | InputTable],
        settings: Settings,
    ) -> "InputGroups":
        """Return the groups, with the files that each path, folder or glob stands for."""
        given = [*reviews, metadata]
        paths = [[_split_member(each) for each in group if isinstance(each, str)] for group in given]
        whole = find_files([[path for path, member in group if member == "*"] for group in paths])
        groups: list[list[Input]] = []
        for group, named, locations in zip(given, paths, whole, strict=True):
            wanted = [(location, "*") for location in locations]
            wanted += [(Location.of(path), member) for path, member in named if member != "*"]
            files = [file for location, member in wanted for file in _unpack(location, member, settings)]
            groups.append([*dict.fromkeys(files), *(each for each in group if isinstance(each, InputTable))])
        return cls(groups[:-1], groups[-1])

    @property
    def locations(self) -> list[Location]:
        groups = (*self.reviews, self.metadata)
        return [each.location for group in groups for each in group if isinstance(each, InputFile)]

    @property
    def versions(self) -> list[object]:
        """A value that changes whenever one of the inputs does."""
        return [[each.version for each in group] for group in (*self.reviews, self.metadata)]


def _split_member(path: str) -> tuple[str, str]:
    """Return the file of a path such as `shop.zip/reviews.csv`, and the pattern of its members."""
    match = _MEMBER_PATH.fullmatch(path)
    return (match[1], match[2]) if match and Location.of(match[1]).info().is_file else (path, "*")


def _unpack(location: Location, member: str, settings: Settings) -> list[InputFile]:
    with naming_errors(file := InputFile(location, settings.encoding)):
        return unpack(file, member)


class Inputs:
    """The conversions of all inputs. Making it reads each file's first lines, so that mistakes fail fast."""

    def __init__(self, groups: InputGroups, settings: Settings, scratch: Scratch) -> None:
        self._problems: dict[Input, str] = {}
        self._settings, self._scratch = settings, scratch
        self.reviews = [self._inspect(group, REVIEW_ROLES, settings.columns) for group in groups.reviews]
        for file in groups.metadata if self.reviews[0] else ():  # Metadata often lies in the reviews' folder.
            self._problems.pop(file, None)
        self.metadata = self._inspect(groups.metadata, METADATA_ROLES, settings.meta_columns)
        self.all_reviews = [conversion for group in self.reviews for conversion in group]
        if not self.all_reviews:
            self._refuse()
        self._check_agreement()
        self._check_metadata()
        for description, count in Counter(file.layout.description for file in self.all_reviews).items():
            say(f"Columns{f' of {count} files' if count > 1 else ''}: {description}")
        for file in self._problems:
            say(f"Cannot read {file}; converting the other files for the next run")

    @property
    def uncompressed_bytes(self) -> int:
        """An estimate of the size of all readable inputs."""
        return sum(conversion.input_bytes for conversion in self.all_reviews + self.metadata)

    def convert(self, executor: Executor) -> int:
        """Convert the inputs that an earlier run has not, and return how many those were."""
        pending = [conversion for conversion in self.all_reviews + self.metadata if not conversion.report()]
        for conversion, problem in convert_all(executor, pending):
            if isinstance(problem, WriteError):
                raise problem
            if problem:
                self._problems[conversion.file] = str(problem)
        if self._problems:
            self._refuse()
        return len(pending)

    def _inspect(self, files: list[Input], roles: Sequence[str], chosen: dict[str, str]) -> list[Conversion]:
        conversions, without_columns = [], []
        for file in files:
            try:
                with naming_errors(file):
                    conversions.append(self._conversion(file, roles, chosen))
            except GiantError as error:
                self._problems[file] = str(error)
                without_columns += [file] * isinstance(error, NoColumnsError)
        self._check_members(conversions, without_columns)
        return conversions

    def _conversion(self, file: Input, roles: Sequence[str], chosen: dict[str, str]) -> Conversion:
        settings = self._settings
        if isinstance(file, InputTable):
            layout = file.layout
        else:
            layout = detect_layout(file, roles, chosen, "" if "user" in roles else settings.item_column)
        if "user" not in roles:
            return Conversion.of(file, layout, settings.date_format, self._scratch)
        check_unused_columns(file, layout)
        if settings.rating_scale:
            layout = replace(layout, has_own_scale=True)
        return Conversion.of(file, layout, settings.date_format, self._scratch, settings.guest_id)

    def _check_members(self, conversions: list[Conversion], without_columns: list[Input]) -> None:
        """Skip the other tables of an archive or workbook, and refuse one whose readable tables differ."""
        archives: dict[Location, dict[object, InputFile]] = {}
        for conversion in conversions:
            if isinstance(file := conversion.file, InputFile) and file.member:
                shape = (*conversion.layout.columns.items(), len(conversion.layout.names))
                archives.setdefault(file.location, {}).setdefault(shape, file)
        for location, tables in archives.items():
            if len(members := [file.member for file in tables.values()]) > 1:
                raise GiantError(
                    f"{location} holds tables with different columns ({format_names(members)}): "
                    f"name each one to read, as in {location / members[0]}"
                )
        for file in without_columns:
            if isinstance(file, InputFile) and file.location in archives:
                say(f"Skipped {file}, which lacks the needed columns")
                del self._problems[file]

    def _check_agreement(self) -> None:
        """Refuse inputs that lack a column which the settings call for."""
        for option, group in (("--columns", self.all_reviews), ("--meta-columns", self.metadata)):
            if group and not self._problems and not any(each.layout.follows_choice for each in group):
                names = format_names(group[0].layout.names)
                raise GiantError(f"{option} fits none of the files: {group[0].file} has {names}")
        untimed = [conversion for conversion in self.all_reviews if "time" not in conversion.layout.positions]
        if self._settings.needs_times and len(untimed) == len(self.all_reviews):
            need = f"--split {self._settings.split} needs times: name them with --columns time=NAME"
            self._problems |= {conversion.file: f"{conversion.file}: {need}" for conversion in untimed}
            self._refuse()

    def _check_metadata(self) -> None:
        """A file may give both reviews and metadata, but held-out text must not pass for an item's."""
        texts = {(conversion.file, conversion.layout.columns.get("text")) for conversion in self.all_reviews}
        for conversion in self.metadata:
            file, layout = conversion.file, conversion.layout
            for name in layout.columns.values():
                if (file, name) in texts or (name == "title" and layout.source == AMAZON_2023):
                    self._problems[file] = f"{file}: its {name} is a review's, so it cannot be --meta"
                    self._refuse()

    def _refuse(self) -> None:
        count = len(self._problems)
        raise GiantError(
            "\n".join([f"{count} files cannot be read:"] * (count > 1) + sorted(self._problems.values()))
        )


def with_reports(conversions: list[Conversion]) -> list[tuple[Conversion, ConversionReport]]:
    """Return each conversion with its report, which all must have by now."""
    converted = [(conversion, report) for conversion in conversions if (report := conversion.report())]
    parts = [(each.scratch, part) for each, report in converted for part in report.parts[:1]]
    if len(converted) < len(conversions) or not all(
        (scratch.folder / name).exists() for scratch, (name, *_) in parts
    ):
        raise GiantError(
            "the driver cannot see what the executors wrote: on a cluster, --out must be on an object "
            "store or on a file system that all machines share"
        )
    return converted
