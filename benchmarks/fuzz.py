"""Fuzzes one of our parsers with atheris: `python -m benchmarks.fuzz TARGET -max_total_time=60`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nodefilter", "placement", "pbs_hooks"]):
    from tests import fuzzing


def main():
    target, seeds = fuzzing.TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed.encode())
        words.write_text(
            "".join('"' + "".join(f"\\x{ord(char):02x}" for char in word) + '"\n' for word in fuzzing.WORDS)
        )
        arguments = [sys.argv[0], str(corpus), f"-dict={words}", "-rss_limit_mb=1024", "-timeout=10", *sys.argv[2:]]
        atheris.Setup(arguments, lambda data: fuzzing.check(target, data.decode(errors="replace")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
