from itertools import product

from tiletune.tuner.search import Search

GRID = [
    {"rows": rows, "columns": columns, "mode": mode, "buffered": buffered}
    for rows, columns, mode, buffered in product(range(1, 21), range(1, 11), "ab", (True, False))
]


def test_every_candidate_comes_once_and_then_none():
    search = Search(GRID[:23])
    seen = []
    while batch := search.ask(5):
        assert len(batch) == min(5, 23 - len(seen))
        seen += batch
        for index in batch:
            search.tell(index, None if index % 3 else 1.0 + index)
    assert sorted(seen) == list(range(23))


def test_first_candidates_come_first_unless_already_told():
    search = Search(GRID, first=[7, 3, 7, 500])
    search.tell(3, 1.0)
    assert search.ask(2) == [7, 500]


def test_the_same_seed_asks_the_same():
    assert Search(GRID, seed=1).ask(6) == Search(GRID, seed=1).ask(6) != Search(GRID, seed=2).ask(6)


def test_candidates_may_be_one_or_have_different_parameters():
    assert Search([{"rows": 1}]).ask(3) == [0]
    assert sorted(Search([{"rows": 1}, {"rows": 2, "split": 4}, {"mode": "a"}]).ask(9)) == [0, 1, 2]


def test_it_learns_where_candidates_fail():
    def fits(candidate):
        return candidate["rows"] <= 6

    search = Search(GRID)
    outcomes = []
    for _ in range(50):
        [index] = search.ask(1)
        outcomes.append(fits(GRID[index]))
        search.tell(index, 10.0 if outcomes[-1] else None)
    # Blind draws would fit 9 times in 30.
    assert sum(outcomes[20:]) >= 18
