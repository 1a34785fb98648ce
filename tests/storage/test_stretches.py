import numpy as np

from giant_dist.storage import location
from giant_dist.storage.arrays import load_arrays, npy_header
from giant_dist.storage.large_files import prepare_stretches, write_stretch


def test_stretches_in_any_order_make_one_array_and_replace_a_longer_one(store, monkeypatch):
    monkeypatch.setattr(location, "MAX_OBJECT_BYTES", 200)
    for length, sizes in ((150, [250, 500, 78, 500]), (100, [128, 0, 400, 1, 399])):
        values = np.arange(length) * length
        content = npy_header(values.dtype, values.shape) + values.tobytes()
        prepare_stretches(store / "a.npy")
        for number in reversed(range(len(sizes))):
            write_stretch(store / "a.npy", [content[sum(sizes[:number]) :][: sizes[number]]], sizes[:number])
        np.testing.assert_array_equal(load_arrays(store)["a"], values)
        assert sum(file.info().size for file in store.children()) == len(content)
