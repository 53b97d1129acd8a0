"""The chart in docs/performance.md."""

WIDTH, LABEL, BAR = 800, 310, 390
COLOURS = ("#3556d6", "#9aa3b2", "#d9a441")
WORK = [
    ("200 executions of three 1 s calls, warm", "s", "slow_warm_seconds"),
    ("Loop of 1,000 invokes", "s", "loop_1000_seconds"),
    ("Map of 2,000 invokes", "s", "fan_out_2000_seconds"),
    ("400 results of 100 KB", "s", "large_seconds"),
    ("500 executions of 10 steps", "s", "throughput_seconds"),
    ("3 steps, start to result, p50", "ms", "latency_p50_ms"),
    ("One step of 1,000", "ms", "step_ms"),
]


def draw(medians):
    """A group of bars for each kind of work, each group on its own scale. Shorter is better."""
    sides = {name: f | {"throughput_seconds": 5000 / f["steps_per_second"]} for name, f in medians.items() if f}
    parts, pitch = [_text(16, 28, "Shorter is better")], 18 * len(sides) + 14
    for index, name in enumerate(sides):
        parts += [_bar(LABEL + 150 * index, 16, 14, COLOURS[index]), _text(LABEL + 150 * index + 20, 28, name)]
    for row, (label, unit, figure) in enumerate(WORK):
        top, values = 52 + row * pitch, [figures[figure] for figures in sides.values()]
        parts.append(_text(16, top + 9 * len(sides) + 3, label))
        for index, value in enumerate(values):
            y, length = top + 18 * index, max(1, BAR * value / max(values))
            parts += [_bar(LABEL, y, length, COLOURS[index]), _text(LABEL + length + 6, y + 12, f"{value:.3g} {unit}")]
    height = 56 + len(WORK) * pitch
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" '
        f'font-size="14">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _bar(x, y, length, colour):
    return f'<rect x="{x}" y="{y}" width="{length:.0f}" height="14" rx="2" fill="{colour}"/>'


def _text(x, y, words):
    return f'<text x="{x:.0f}" y="{y}" fill="#1c2230">{words}</text>'
