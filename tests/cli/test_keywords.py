import pytest

from ortc.cli.keywords import show_as_flags

FLAGS = {name: f"--{name}" for name in ("take", "cutout", "feed", "size", "shape")}
FLAGS |= {"value_range": "--range", "size=None": "--size full"}


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("use `take`", "use --take"),
        ("`value_range='-1:0.5'`", "--range -1:0.5"),
        ("`size=N` or `size=None`", "--size N or --size full"),
        ("`take='[4:7]'`", '--take "[4:7]"'),
        ("`feed={'style:0': PICTURE}`", "--feed style:0=PICTURE"),
        ("`shape={'x': (1, 3, ...)}`", "--shape x=1,3,..."),
        ("`take='my output'`", '--take "my output"'),
        ("`take='$(date)\"'`", '--take "?(date)?"'),
        ("the `video` extra, `other=1`", "the `video` extra, `other=1`"),
    ],
)
def test_keywords_become_flags(message, shown):
    assert show_as_flags(message, FLAGS) == shown
