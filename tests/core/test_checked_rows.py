import pytest

from tiletune.core.checked_rows import Tiles, rows_to_check, witnesses
from tiletune.core.chips import find_chip
from tiletune.core.workload import Workload

CHIP = find_chip("Ascend910B3")


def checked(rows, tile, default, batches=1):
    workload = Workload.create("layer_norm", "fp16", (rows, 64), {"param_rows": batches})
    return [rows, *rows_to_check(workload, (rows // 2, 2 * rows), Tiles({tile}, {default}), CHIP)]


@pytest.mark.parametrize(
    ("rows", "tile", "default"), [(256, 8, 1), (1024, 26, 32), (8192, 7, 64), (999, 3, 2)]
)
def test_a_few_counts_lie_around_the_multiples_that_matter(rows, tile, default):
    counts = checked(rows, tile, default)
    assert (min(counts), max(counts)) == (rows // 2, 2 * rows)
    assert len(counts) <= 14 and counts == checked(rows, tile, default)
    for size in (tile, 16, CHIP.vector_cores * tile):
        assert {0, 1, size - 1} <= {count % size for count in counts}
    for aligned in (16, default):
        assert aligned % tile == 0 or any(count % aligned == 0 and count % tile for count in counts)
    assert any(count % tile == 0 and count % 16 for count in counts)
    assert any(count > rows and count % 2 for count in counts)


def test_the_first_grid_above_the_largest_is_checked():
    assert 2 * CHIP.max_grid + 1 in checked(100_000, 2, 64)


def test_counts_are_multiples_of_the_batches_and_leave_a_tail():
    counts = checked(258, 8, 1, batches=6)
    assert {count % 6 for count in counts} == {0}
    assert {0, 2, 6} <= {count % 8 for count in counts}


@pytest.mark.parametrize("rows", [6889, 6911, 6912, 6913, 16320])
def test_a_costly_count_has_a_low_witness_that_lies_alike_and_a_near_one_that_is_run(rows):
    counts, tiles = [200, rows, 7001, 12345, 16384], Tiles({6, 4096}, {4})
    low, near = witnesses(rows, counts, 1, tiles, CHIP)
    assert CHIP.vector_cores * 6 < low <= rows // 2 and near == (7001 if rows < 7001 else 16384)
    for size in (6, 16, CHIP.vector_cores, CHIP.vector_cores * 6):
        assert rows % size not in (0, 1, size - 1) or low % size == rows % size
    assert not any(witnesses(one, counts, 1, tiles, CHIP) for one in (200, 7001, 12345, 16384))
