import re
import shutil

import pytest
from PIL import Image

from ortc._library import library

from support import ROOT, data, python
from support.models import RELU, save
from support.networks import noise

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_python_examples_run(page, tmp_path):
    code = examples(page)
    if ".profile(" in code and library().api_version < 25:
        pytest.skip("it needs ONNX Runtime 1.25")
    if "candy.onnx" in code:
        shutil.copyfile(data("style/candy.onnx"), tmp_path / "candy.onnx")
    save(tmp_path / "model.onnx", RELU)
    (tmp_path / "photos").mkdir()
    Image.fromarray(noise(30, 40)).save(tmp_path / "photos/lake.png")
    python(code, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^#)]+)#?(.*?)\)", page.read_text("utf-8")):
        assert (page.parent / file).exists()
        if anchor:
            assert (
                f"# {anchor.replace('-', ' ')}\n" in (page.parent / file).read_text("utf-8").lower()
            )
