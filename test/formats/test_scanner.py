"""The compiled parser of numbers."""

import numpy as np

from robust_backend.formats.graphs.scanner import scan


def test_the_scanner_gives_exactly_what_float_gives():
    random = np.random.default_rng(0)
    numbers = random.normal(size=2000) * 10.0 ** random.integers(-30, 30, 2000)
    words = [
        style % x for style in ("%r", "%g", "%.15E", "%+.9f", "%.0f") for x in numbers.tolist()
    ]
    words += ["-0", "5.", "9007199254740993", "1e23", "1e999", "1e-999", "4.9e-324", "9" * 400]
    lines = "".join(f"A {2**64 - 1 - k}\t{word} \n" for k, word in enumerate(words))
    offsets, ids, values = scan(lines.encode(), "A", 1, 1)
    assert offsets.tolist() == list(range(len(words)))
    assert ids[:, 0].tolist() == [2**64 - 1 - k for k in range(len(words))]
    assert values.tobytes() == np.array([float(word) for word in words]).tobytes()


def test_the_scanner_leaves_everything_else_alone():
    others = [
        "A",
        "A 1",
        "A 1 2 3",
        "AB 1 2",
        "A1 2",
        "A 1.5",
        "A -1 2",
        f"A {2**64} 2",
        "",
        "B 1 2",
    ]
    others += [f"A 1 {word}" for word in ("-", "1e", "1e+", "1.2.3", "1-2", "1,5", "e5", "0x1")]
    offsets, ids, values = scan("\n".join([*others, "A 7 8\n"]).encode(), "A", 1, 1)
    assert (offsets.tolist(), ids.tolist(), values.tolist()) == ([len(others)], [[7]], [[8]])
