"""The bar chart of the speeds. Its colours have enough contrast on a white page and on a dark one."""

from xml.sax.saxutils import escape

TEXT, OURS, THEIRS = "#767d87", "#2f81f7", "#9a8f80"
WIDTH, LONGEST_BAR, ROW, BAR = 680, 360, 50, 17


def chart(title: str, speeds: list[tuple[str, float, float]]) -> str:
    """Returns an SVG chart. Each entry of `speeds` is a name, and Lockstep's and PyTorch's samples per second."""
    left = 20 + 9 * max(len(name) for name, _, _ in speeds)
    unit = LONGEST_BAR / max(1, *(ours / torch for _, ours, torch in speeds))
    parts = []

    def text(x: float, y: float, words: str, attributes: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>')

    def bar(x: float, y: float, length: float, colour: str) -> None:
        parts.append(f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR}" rx="2" fill="{colour}"/>')

    text(8, 20, title, ' font-size="16" font-weight="bold"')
    for x, colour, name in ((left, OURS, "Lockstep"), (left + 110, THEIRS, "PyTorch, in its fastest way and setting")):
        bar(x, 36, BAR, colour)
        text(x + BAR + 6, 50, name)
    for row, (name, ours, torch) in enumerate(speeds):
        y = 72 + row * ROW
        end = left + unit * ours / torch
        text(left - 10, y + BAR + 5, name, ' text-anchor="end" font-weight="bold"')
        bar(left, y, end - left, OURS)
        text(end + 8, y + 14, f"{ours / torch:.2f}\N{MULTIPLICATION SIGN}", f' font-weight="bold" fill="{OURS}"')
        text(end + 64, y + 14, f"{ours:,.0f} samples/s")
        bar(left, y + BAR + 2, unit, THEIRS)
        text(left + unit + 8, y + BAR + 16, f"{torch:,.0f} samples/s")

    width, height = max(WIDTH, left + LONGEST_BAR + 220), 68 + len(speeds) * ROW
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{TEXT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>'
    return "\n".join([head, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
