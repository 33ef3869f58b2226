"""manual.py CMAKE BUILD SOURCE: the installed tree has the whole manual, and its links lead somewhere."""

import re
from pathlib import Path

from installed import ARGUMENTS, documents, installed


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def pages_of(root):
    return sorted([*root.glob("*.md"), *root.glob("Documentation/**/*.md"), *root.glob("Examples/**/*.md")])


def broken_links(root, top):
    """Yields the links of the pages in `root` that do not lead to a file in `top`, or to a heading of it."""
    for page in pages_of(root):
        for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
            if re.match(r"\w+://", link):
                continue
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not (target.exists() and target.is_relative_to(top)) or (anchor and anchor not in anchors(target)):
                yield f"{page}: {link}"


source = Path(ARGUMENTS[0]).resolve()
with installed() as prefix:
    docs = documents(prefix)
    for path in [*pages_of(source), *source.glob("Examples/*/CMakeLists.txt")]:
        assert (docs / path.relative_to(source)).is_file(), f"{path} is not installed"
    licence, notice = ((docs / name).read_text() for name in ("LICENSE", "NOTICE"))
    assert "MIT License" in licence and "The Lockstep authors" in licence
    assert "CNTK" in notice and "Microsoft Corporation" in notice
    assert licence in (docs / "copyright").read_text() and notice in (docs / "copyright").read_text()

    broken = [*broken_links(source, source), *broken_links(docs, prefix)]
    assert not broken, "these links lead nowhere:\n" + "\n".join(broken)

    (docs / "Planted.md").write_text("[a](Absent.md) [b](README.md#absent) [c](../../../..) [d](README.md#lockstep)")
    assert len(list(broken_links(docs, prefix))) == 3
