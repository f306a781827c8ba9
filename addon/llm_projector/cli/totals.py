"""What a run used, by model."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from llm_projector.exchange.report import Report, printable

_HEADINGS = ("model", "requests", "failed", "input", "cached", "output", "repairs")


def table(reports: Sequence[Report]) -> str:
    by_model = defaultdict(list)
    for report in reports:
        by_model[printable(report.target or report.model or "?")].append(report)
    rows = [_HEADINGS, *(_row(model, group) for model, group in by_model.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([model.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), repairs])
        for model, *figures, repairs in rows
    )


def _row(model: str, reports: list[Report]) -> tuple[str, ...]:
    usages = [report.usage for report in reports if report.usage]
    sent = sum(usage.input for usage in usages)
    repairs = Counter(repair for report in reports for repair in report.repairs)
    return (
        model,
        str(len(reports)),
        str(sum(report.outcome == "failed" for report in reports)),
        f"{sent:,}",
        f"{sum(usage.cached for usage in usages) / sent:.0%}" if sent else "-",
        f"{sum(usage.output for usage in usages):,}",
        printable(", ".join(f"{name} x{count}" for name, count in repairs.most_common())) or "none",
    )
