"""Draw the example picture, a mountain lake at sunset: python make_picture.py lake.png"""

import sys

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, SHORE = 640, 440, 285
random = np.random.default_rng(7)
y, x = np.mgrid[:SHORE, :WIDTH]


def noise(rows, columns, octaves=6):
    """Fractal noise over the part above the water, from about -1 to 1."""
    total = np.zeros((SHORE, WIDTH))
    for octave in range(octaves):
        cells = random.uniform(-1, 1, (max(1, rows << octave), columns << octave))
        layer = Image.fromarray(cells.astype(np.float32)).resize((WIDTH, SHORE), Image.BICUBIC)
        total += np.asarray(layer) * 0.58**octave
    return total / 1.5


def mix(under, colour, amount):
    return under + (np.array(colour) - under) * amount.clip(0, 1)[..., None]


scene = mix(np.array([38.0, 78, 150]), (255, 176, 104), (y / SHORE * 1.35) ** 1.6)
sun = np.hypot(x - 440, y - 128)
scene = mix(mix(scene, (255, 214, 140), np.exp(-sun / 80)), (255, 250, 220), 25 - sun)
scene = mix(scene, (252, 190, 175), (noise(7, 4) - 0.1) * 1.8 * (1 - y / 190).clip(0))

for level, height, colour in [
    (165, 75, (116, 98, 150)),
    (222, 48, (62, 76, 116)),
    (266, 20, (34, 68, 66)),
]:
    ridge = level + height * noise(0, 5)[0]
    rock = np.array(colour) * (1 + 0.35 * noise(9, 22, 5)[..., None])
    if level == 165:
        rock = mix(rock, (250, 226, 222), (150 - y + 35 * noise(12, 40, 4)) / 6)
    scene = mix(scene, rock, y - ridge)

land = Image.fromarray(scene.clip(0, 255).astype(np.uint8))
draw = ImageDraw.Draw(land)
for left in [*random.uniform(0, 170, 26), *random.uniform(540, 640, 12)]:
    tall = random.uniform(35, 60) + abs(left - 350) ** 2 / 1500
    for top in np.arange(0, tall, 3):
        reach, row = top * random.uniform(0.12, 0.3) + 2, SHORE - tall + top
        green = tuple(int(c * random.uniform(0.7, 1.4)) for c in (24, 58, 40))
        draw.polygon([(left, row - 5), (left - reach, row + 7), (left + reach, row + 7)], green)
scene = np.asarray(land)

rows = (SHORE - 1 - y * 1.35 + 7 * noise(45, 5, 3)).clip(0, SHORE - 1).astype(int)
columns = (x + 9 * noise(60, 4, 3)).clip(0, WIDTH - 1).astype(int)
water = mix(scene[rows, columns] * 0.85, (24, 70, 116), 0.2 + y / 500)[: HEIGHT - SHORE]
Image.fromarray(np.vstack([scene, water]).astype(np.uint8)).save(sys.argv[1])
