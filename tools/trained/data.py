"""Real-looking inputs: rendered text, photographs, synthesised speech and English sentences.

They need pillow, the DejaVu fonts, scikit-image's sample photographs and espeak-ng.
"""

import io
import re
import subprocess
import wave
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from PIL import Image, ImageDraw, ImageFont

RATE = 16_000
_FONTS = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono.ttf", "DejaVuSans-Bold.ttf")
_PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def sentences(random: np.random.Generator) -> Iterator[str]:
    """From Python's own manual, in a random order."""
    found = re.findall(r"[A-Z][a-z]+ [A-Za-z ,]{30,110}\.", " ".join(" ".join(topics.values()).split()))
    yield from map(str, random.permutation(sorted(set(found))))


def _channels_first(pixels: np.ndarray) -> np.ndarray:
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def _written(lines: list[str], height: int, width: int, size: int, random: np.random.Generator) -> np.ndarray:
    """Dark text on light paper with a little noise, from 0 to 1."""
    image = Image.new("RGB", (width, height), tuple(random.integers(215, 256, 3)))
    font, pitch = ImageFont.truetype(str(random.choice(_FONTS)), size), height / len(lines)
    for number, line in enumerate(lines):
        while font.getlength(line) > width - 12:
            line = line[:-1]
        place = (int(random.integers(3, 9)), (number + 0.5) * pitch)
        ImageDraw.Draw(image).text(place, line, tuple(random.integers(0, 60, 3)), font, anchor="lm")
    return np.clip(np.asarray(image) / 255 + random.normal(0, 0.01, (height, width, 3)), 0, 1)


def text_lines(random: np.random.Generator, width: int) -> Iterator[np.ndarray]:
    for sentence in sentences(random):
        first, rest = sentence.split(" ", 1)
        line = f"{first} {random.integers(10, 9999)} {rest}" if random.random() < 0.5 else sentence
        yield _channels_first(_written([line], 48, width, int(random.integers(26, 35)), random) * 2 - 1)


def words(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Six letters in grey, as a captcha shows them."""
    for sentence in sentences(random):
        yield _channels_first(_written([sentence.replace(" ", "")[:6]], 64, 160, 40, random)[..., :1] * 2 - 1)


def pages(random: np.random.Generator, height: int, width: int) -> Iterator[np.ndarray]:
    source = sentences(random)
    while True:
        lines = [next(source) for _ in range(height // 32)]
        yield _channels_first(_written(lines, height, width, int(random.integers(13, 19)), random) * 2 - 1)


def photographs(random: np.random.Generator, side: int, *, centred: bool = True) -> Iterator[np.ndarray]:
    """As ImageNet's classifiers take them, or else from 0 to 1."""
    folder = Path(find_spec("skimage").origin).parent / "data"
    while True:
        image = Image.open(folder / random.choice(_PHOTOGRAPHS)).convert("RGB")
        crop = int(min(image.size) * random.uniform(0.6, 1))
        left, top = (int(random.integers(0, length - crop + 1)) for length in image.size)
        pixels = np.asarray(image.crop((left, top, left + crop, top + crop)).resize((side, side))) / 255
        yield _channels_first((pixels - _IMAGENET_MEAN) / _IMAGENET_SPREAD if centred else pixels)


def speech(random: np.random.Generator, loudness: float = 1.0) -> Iterator[np.ndarray]:
    """A sentence at a time, as 16-bit audio at 16 kHz holds it."""
    for sentence in sentences(random):
        spoken = subprocess.run(["espeak-ng", "--stdout", sentence], capture_output=True, check=True).stdout
        with wave.open(io.BytesIO(spoken)) as file:
            signal, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
        resampled = np.interp(np.arange(0, len(signal), rate / RATE), np.arange(len(signal)), signal)
        yield (np.rint(resampled * loudness) / 32768).astype(np.float32)
