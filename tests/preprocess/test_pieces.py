"""A huge file is unpacked by one task and parsed by many, which must change nothing."""

import csv
import gzip
import io
import json

import pytest

from giant_dist.errors import GiantError
from giant_dist.preprocess.readers import pieces
from giant_dist.preprocess.readers.files import InputFile
from giant_dist.preprocess.steps.convert import Conversion


@pytest.fixture
def in_pieces(build, monkeypatch):
    """Build a data set as if a few kilobytes were a huge file."""

    def run(*inputs, **options):
        converted, convert, blocks = [], Conversion.convert_piece, InputFile.blocks
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "PIECE_BYTES", 4000)
            patch.setattr(InputFile, "blocks", lambda file, size=3000: blocks(file, size))
            patch.setattr("giant_dist.preprocess.thread_executor.pa.cpu_count", lambda: 2)
            patch.setattr(Conversion, "convert_piece", lambda *task: converted.append(1) or convert(*task))
            dataset = build(*inputs, **options)
        assert len(converted) > 5
        return dataset

    return run


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def test_json_lines_give_the_same_data_set(in_pieces, build, messy_file, tmp_path):
    lines = messy_file.read_bytes().splitlines(keepends=True)
    # These are most of their piece, but few of the file.
    (file := tmp_path / "a.gz").write_bytes(
        gzip.compress(b"".join(lines[:2000] + [b"{oops\n"] * 30 + lines[2000:]))
    )
    whole, cut = build(file), in_pieces(file)
    assert (cut.fingerprint, cut.manifest["counts"]) == (whole.fingerprint, whole.manifest["counts"])
    rejects = [
        json.loads(line)
        for each in (cut.folder / "unreadable").children()
        for line in each.read_bytes().splitlines()
    ]
    assert [(each["file"], each["row"]) for each in rejects] == [(str(file), "{oops")] * 30


def test_a_csv_is_never_cut_inside_a_text_and_its_first_dates_decide(in_pieces, build, tmp_path):
    rows = [
        {
            "user_id": f"u{at % 50}",
            "item_id": f"i{at}",
            "date": f"{25 if at < 5 else 1 + at % 9:02}/11/2020",
            "text": f'It says "{at}"\n'
            + "x,y,01/01/2001,a line that looks like a row\n" * (at % 4)
            + "the end",
        }
        for at in range(1500)
    ]
    (file := tmp_path / "a.csv.gz").write_bytes(gzip.compress(as_csv(rows).encode()))
    cut = in_pieces(file)
    assert cut.fingerprint == build(file).fingerprint
    assert cut.manifest["counts"]["kept"] == 1500


def test_guests_are_counted_over_all_pieces(in_pieces, tmp_path):
    rows = [{"user_id": "0" if at % 4 == 0 else f"u{at}", "item_id": f"i{at}"} for at in range(8000)]
    (file := tmp_path / "a.csv").write_text(as_csv(rows))
    with pytest.raises(GiantError, match="the user 0 has 2,000 rows"):
        in_pieces(file)


@pytest.mark.parametrize("place", [10, 3000, -6])
def test_a_gzip_file_with_wrong_bytes_is_called_damaged(build, messy_file, tmp_path, place):
    content = bytearray(gzip.compress(messy_file.read_bytes()))
    content[place] ^= 0xFF
    (file := tmp_path / "a.gz").write_bytes(content)
    with pytest.raises(GiantError, match=r"a\.gz: it is cut short or damaged"):
        build(file)
