"""Draw the tutorial's pictures from its own code: each is the figure of the block before it."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"```python\n(.*?)```\s*(?:!\[.*?\]\((.*?)\))?", re.DOTALL)

plt.switch_backend("Agg")
namespace = {}
with TemporaryDirectory() as scratch, chdir(scratch):
    for code, picture in BLOCK.findall((DOCS / "tutorial.md").read_text(encoding="utf-8")):
        exec(code, namespace)
        if picture:
            plt.savefig("full.png", dpi=80, bbox_inches="tight")
            few_colours = Image.open("full.png").quantize(128, Image.Quantize.FASTOCTREE)
            few_colours.save(DOCS / picture, optimize=True)
            plt.close("all")
