import pytest

from tests.servers.programs import require

ABSENT = {
    "skipped on a laptop": ("", pytest.skip.Exception),
    "a failure in CI": ("true", pytest.fail.Exception),
}


@pytest.mark.parametrize(("ci", "outcome"), ABSENT.values(), ids=ABSENT)
def test_an_absent_program_names_what_to_install(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="no-such-program is not on PATH: install its package"):
        require("no-such-program", install="its package")
