import sys

from ortc.cli.table import print_table


def test_columns_align_by_their_width_on_screen(capsys):
    print_table([["日本", 1, "", "x"], ["e\u0301", 100]], ["name", "n", "", "last"], range(1, 2))
    assert capsys.readouterr().out == "name    n  last\n日本    1  x\ne\u0301     100\n"


def test_only_a_terminal_wraps_the_last_column(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    print_table([["title", "word " * 9]])
    assert capsys.readouterr().out.count("\n") == 1
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table([["title", "word " * 9]])
    assert capsys.readouterr().out == f"title {' word' * 6}\n      {' word' * 3}\n"
