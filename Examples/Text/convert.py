#!/usr/bin/env python3
"""Writes the texts of Debian's fortunes package as CTF files of words and of characters."""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# The C++ programs must use the same number of topics and words.
TOPICS = ("computers", "politics", "science", "songs-poems", "startrek", "zippy")
WORDS = 5000
LONGEST_TEXT = 100  # In words. The classifier gets no more of a text than this.

Text = tuple[int, str]


def read_texts(source: Path) -> Iterator[Text]:
    """Yields each fortune with its topic. The text is reduced to printable ASCII and single spaces."""
    for topic, name in enumerate(TOPICS):
        try:
            content = (source / name).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            sys.exit(f"{error}; install Debian's fortunes, or give --source")
        for fortune in content.split("\n%\n"):
            text = re.sub(r"[^ -~]", "", " ".join(fortune.split()))
            if words_of(text):
                yield topic, text


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+|[!?]", text.lower())[:LONGEST_TEXT]


def word_lines(texts: list[Text], vocabulary: dict[str, int]) -> Iterator[str]:
    """Yields a CTF line for each word. Only a text's first line has the topic. Word 0 stands for all rare words."""
    for sequence, (topic, text) in enumerate(texts):
        for step, word in enumerate(words_of(text)):
            yield f"{sequence} |word {vocabulary.get(word, 0)}:1" + (f" |topic {topic}:1\n" if step == 0 else "\n")


def character_lines(texts: list[Text]) -> Iterator[str]:
    """Yields a CTF line for each character and its successor. A newline begins and ends each text."""
    for sequence, (_, text) in enumerate(texts):
        for character, following in zip("\n" + text, text + "\n", strict=True):
            yield f"{sequence} |character {ord(character)}:1 |next {ord(following)}:1\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path, default=Path("/usr/share/games/fortunes"))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep only every Nth text")
    options = parser.parse_args()
    if options.every < 1:
        parser.error("--every must be at least 1")

    texts = list(read_texts(options.source))[:: options.every]
    parts = {"train": [text for i, text in enumerate(texts) if i % 10 != 0], "test": texts[::10]}
    counts = Counter(word for _, text in parts["train"] for word in words_of(text))
    vocabulary = {word: index for index, (word, _) in enumerate(counts.most_common(WORDS - 1), start=1)}
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        (options.folder / f"words-{name}.ctf").write_text("".join(word_lines(part, vocabulary)))
        (options.folder / f"characters-{name}.ctf").write_text("".join(character_lines(part)))
        print(f"{name}: {len(part)} texts, {sum(len(text) + 1 for _, text in part)} characters")


if __name__ == "__main__":
    main()
