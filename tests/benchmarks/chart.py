"""One bar chart: the empty jobs a second that one worker process drains."""

RELAY_BARS = {
    "plain": "relay",
    "flask": "relay, Flask",
    "async": "relay, async def",
    "django": "relay, Django",
}
WIDTH, LEFT, LONGEST, TOP, PITCH = 720, 140, 500, 48, 28


def chart(findings):
    drains = [finding for finding in findings if finding.row in RELAY_BARS]
    bars = [(RELAY_BARS[drain.row], drain.relay, "#2563eb") for drain in drains if drain.relay]
    for drain in drains[:1]:  # all four rows have the same rivals
        bars += [(name, rate, "#9ca3af") for name, rate in drain.rivals.items()]
    fastest = max((rate for _, rate, _ in bars), default=1)
    height = TOP + PITCH * len(bars) + 12
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="14" fill="#111827">',
        "<title>Empty jobs drained a second</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="16" y="28" font-weight="600">Empty jobs a second, one worker process</text>',
    ]
    for index, (label, rate, colour) in enumerate(bars):
        top, length = TOP + index * PITCH, max(1, round(rate / fastest * LONGEST))
        lines += [
            f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{LEFT + length + 8}" y="{top + 15}">{rate:,.0f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
