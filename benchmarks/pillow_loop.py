"""Only decode and encode a folder: python pillow_loop.py INPUT OUTPUT SUBSAMPLING"""

import sys
from pathlib import Path

from PIL import Image

source, target = map(Path, sys.argv[1:3])
target.mkdir(exist_ok=True)
for path in sorted(source.iterdir()):
    Image.open(path).save(target / path.name, quality=90, subsampling=sys.argv[3])
