"""The chart in docs/performance.md."""

WIDTH, LABEL, BAR = 760, 270, 390
OURS, DBOS = "#3556d6", "#9aa3b2"


def draw(ours, dbos):
    """A pair of bars for each kind of work, each pair on its own scale. Shorter is better."""
    pairs = [
        ("500 executions of 10 steps", "s", 5000 / ours["steps_per_second"], 5000 / dbos["steps_per_second"]),
        *(
            (label, unit, ours[figure], dbos[figure])
            for label, unit, figure in [
                ("3 steps, start to result, p50", "ms", "latency_p50_ms"),
                ("3 steps, start to result, p99", "ms", "latency_p99_ms"),
                ("One step of 1,000", "ms", "step_ms"),
                ("Callback to next step, p50", "ms", "wake_p50_ms"),
                ("Memory for 2,000 asleep", "MB", "asleep_added_mb"),
            ]
        ),
    ]
    parts = [_text(16, 28, "Shorter is better")]
    for x, colour, name in ((LABEL, OURS, "Durable Admin"), (LABEL + 150, DBOS, "DBOS")):
        parts += [_bar(x, 16, 14, colour), _text(x + 20, 28, name)]
    for row, (label, unit, *values) in enumerate(pairs):
        top = 52 + row * 50
        parts.append(_text(16, top + 21, label))
        for y, colour, value in zip((top, top + 18), (OURS, DBOS), values, strict=True):
            length = max(1, BAR * value / max(values))
            parts += [_bar(LABEL, y, length, colour), _text(LABEL + length + 6, y + 12, f"{value:.3g} {unit}")]
    height = 56 + len(pairs) * 50
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" '
        f'font-size="14">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _bar(x, y, length, colour):
    return f'<rect x="{x}" y="{y}" width="{length:.0f}" height="14" rx="2" fill="{colour}"/>'


def _text(x, y, words):
    return f'<text x="{x:.0f}" y="{y}" fill="#1c2230">{words}</text>'
