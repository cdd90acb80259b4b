import pytest

from tests.support.records import CHIP


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["move-db", "~no-such-user/tiletune.db"], "no known home folder"),
        (["move-db", "\udcff.db"], "no SQLite database"),
        (["msprof-report", "x" * 5000], "File name too long"),
        (["export", "--chip", CHIP, "-o", "loop/snapshot.json"], "Too many levels of symbolic links"),
    ],
    ids=["home", "not UTF-8", "long", "loop"],
)
def test_an_odd_path_gets_a_short_message_with_the_cause(tiletune, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    result = tiletune(*arguments)
    assert result.status and cause in result.err and len(result.err) < 300
    assert "Err" not in result.err
