"""The screen of `memtrace check`."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from memtrace_plugin.attribution.checks.finding import Finding
from memtrace_plugin.terminal import counted, one_line, when

_WIDTH = 300
_REPEATS_SHOWN = 3
_COLOURS = {"error": "red", "warning": "yellow"}


def finding_screen(finding: Finding) -> RenderableType:
    heading = Text.assemble((finding.severity, f"bold {_COLOURS[finding.severity]}"), "  ", (finding.rule, "bold"))
    if finding.count > 1:
        heading.append(f"  {finding.count:,} times; the latest:")
    rows = Table.grid(padding=(0, 2))
    rows.add_column(style="dim", no_wrap=True)
    rows.add_column(overflow="fold")
    place = (finding.operation, finding.scope, finding.experiment, when(finding.time))
    rows.add_row("operation", Text(" · ".join(one_line(part, _WIDTH) for part in place if part)))
    for evidence in finding.evidence:
        variable = f"  {one_line(evidence.variable, _WIDTH)}" if evidence.variable else ""
        rows.add_row(Text(evidence.label), Text.assemble(one_line(evidence.text, _WIDTH), (variable, "dim")))
    if others := finding.repeats[1 : 1 + _REPEATS_SHOWN]:
        listed = [one_line(f"{each.operation} ({each.scope or 'shared'})", _WIDTH) for each in others]
        rest = finding.count - 1 - len(others)
        rows.add_row("also in", Text(", ".join(listed) + (f" and {rest:,} more" if rest else "")))
    rows.add_row(Text("fix", "not dim bold green"), Text(one_line(finding.fix, 2 * _WIDTH)))
    return Group(heading, Padding(Group(Text(one_line(finding.message, _WIDTH)), rows), (0, 0, 0, 2), expand=False))


def tally(groups: Sequence[Finding]) -> str:
    if not groups:
        return "No errors and no warnings."
    errors = sum(group.severity == "error" for group in groups)
    line = f"{counted(errors, 'error')} and {counted(len(groups) - errors, 'warning')}."
    if repeated := next((group for group in groups if group.count > 1), None):
        line += f" Every occurrence of one: memtrace check --rule {repeated.rule} --each"
    return line
