import pyarrow.parquet as pq

from tests.support import awkward_rows, write_dataset


def test_a_range_of_users_is_read_without_the_other_row_groups(tmp_path):
    dataset = write_dataset(tmp_path / "set", awkward_rows())
    file = tmp_path / "set/ratings/train/part-0.parquet"
    whole = pq.read_table(file)
    pq.write_table(whole, file, row_group_size=10)
    last = pq.read_metadata(file).row_group(len(whole) // 10 - 1).column(0).dictionary_page_offset
    with file.open("r+b") as damaged:
        damaged.seek(last)
        damaged.write(b"\xff" * 40)
    expected = [row for row in whole.to_pylist() if 4 <= row["user"] < 13]
    assert dataset.table("ratings/train", users=slice(4, 13)).to_pylist() == expected
    assert not len(dataset.table("ratings/train", users=slice(4, 4)))
