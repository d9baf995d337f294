"""Style a folder on a Dask cluster: python style_dask.py SCHEDULER candy.onnx photos/ styled/

The workers need ortc, and the two folders at the same paths. The model is sent to them.
"""

import sys
from pathlib import Path

from dask import delayed
from dask.distributed import Client, as_completed

from ortc.style import Styler, plan_folder


def style(styler, source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    styler.style_file(source, target)  # atomic, so a task can run again after its worker died


if __name__ == "__main__":
    scheduler, model, photos, styled = sys.argv[1:]
    plan = plan_folder(Path(photos).absolute(), Path(styled).absolute())
    # A task, unlike scattered data, survives the loss of the workers that hold its result.
    styler = delayed(Styler(model), traverse=False)
    with Client(scheduler) as client:
        futures = client.compute([delayed(style)(styler, *paths) for paths in plan])
        errors = [future.exception() for future in as_completed(futures)]
    sys.exit("\n".join(str(error) for error in errors if error) or None)
