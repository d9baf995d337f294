"""Check that another install of ortc-style gives this checkout's pictures, within one level.

`pictures.py record COMMAND...` keeps the pictures, and `pictures.py compare COMMAND...` checks.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

RECORD = Path("build/pictures")
SOURCE = RECORD / "source.png"
MODELS = {"demo": "demo"}
if data := os.environ.get("ORTC_TEST_DATA"):
    MODELS["candy"] = f"{data}/style/candy.onnx"


def restyle(command: list[str], model: str) -> Image.Image:
    with TemporaryDirectory() as folder:
        subprocess.run([*command, model, SOURCE, f"{folder}/out.png"], check=True)
        with Image.open(f"{folder}/out.png") as picture:
            return picture.copy()


def record(command: list[str]) -> None:
    RECORD.mkdir(exist_ok=True)
    Image.open("build/lake.png").resize((157, 101)).save(SOURCE)  # small, as emulation is slow
    for name, model in MODELS.items():
        restyle(command, model).save(RECORD / f"{name}.png")


def compare(command: list[str]) -> None:
    for name, model in MODELS.items():
        expected = np.asarray(Image.open(RECORD / f"{name}.png"), int)
        worst = np.abs(np.asarray(restyle(command, model), int) - expected).max()
        print(f"{name}: the largest difference from the native picture is {worst}")
        if worst > 1:
            sys.exit("that is more than one level")


if __name__ == "__main__":
    {"record": record, "compare": compare}[sys.argv[1]](sys.argv[2:])
