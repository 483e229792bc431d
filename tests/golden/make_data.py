"""Writes the files in data/ with NumPy and Pillow. tests/data says what each holds."""

import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

folder = Path(__file__).with_name("data")
folder.mkdir(exist_ok=True)
x = np.arange(6).reshape(2, 3)
np.save(folder / "plain.npy", x.astype("f4"))
np.savez_compressed(folder / "arrays.npz", big=x.astype(">i2"), columns=np.asfortranarray(x, "f8"), half=x.astype("f2"),
                    mask=x > 2, scalar=np.int64(7), none=np.zeros((0, 2), "u1"))
np.save(folder / "complex.npy", x * 1j)

blocks = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[255, 255, 255], [0, 0, 0], [128, 128, 128]]], "u1")
image = Image.fromarray(blocks.repeat(8, 0).repeat(8, 1))
image.quantize().save(folder / "palette.png")
image.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
image.save(folder / "progressive.jpg", quality=95, subsampling=0, progressive=True)
Image.fromarray(np.array([[0, 32896, 65535]], "u2")).save(folder / "grey16.png")
image.convert("CMYK").save(folder / "cmyk420.jpg", quality=95, subsampling=2)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


# Interlaced, in 16 bits and with a gamma of 1, which Pillow cannot write.
deep = (np.asarray(image).astype("u2") * 257).astype(">u2")
passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
lines = b"".join(b"\0" + row.tobytes() for top, left, down, across in passes for row in deep[top::down, left::across])
(folder / "interlaced16.png").write_bytes(
    b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 24, 16, 16, 2, 0, 0, 1))
    + chunk(b"gAMA", struct.pack(">I", 100_000)) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b""))
undone = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE",
          8: "ROTATE_270"}
for way, turn in undone.items():
    exif = Image.Exif()
    exif[0x112] = way
    image.transpose(Image.Transpose[turn]).save(folder / f"turned{way}.jpg", quality=95, subsampling=0, exif=exif, optimize=True)
image.transpose(Image.Transpose[turn]).save(folder / "turned8.png", exif=exif)
