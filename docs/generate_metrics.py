"""Writes metrics.md from the declarations: `python docs/generate_metrics.py`."""

from pathlib import Path

from visitprofiles.roles.observability.metrics import Metrics
from visitprofiles.roles.observability.model_metrics import GAUGES

PAGE = Path(__file__).with_name("metrics.md")

PROCESS = """\
# Metrics

Every process answers `/metrics`. Each name below begins with `visitprofiles_`, and Prometheus's
usual `process_*` metrics come with them. No label holds a URL, a visitor or a model version. To
tell sites apart, label the scrape targets. The [runbook](runbook.md) covers the alerts.

## Each process's own

A gauge is absent until it has a value. `lines_total` moves when lines are stored, so its sum over
processes counts each line once. Lines that are read again, because Redis lost them, count again.

| Name | Type | Labels | Meaning |
| --- | --- | --- | --- |"""

MODEL = """
## The current model

These gauges come from every process with the model or the serve role, so aggregate them with `max`.
They are absent before the first model, and where a figure is unknown. A profile's series end when
it dies. `algorithm_*` has LFCMdd and RFCMdd side by side; the rest describe the one that is served.
[profiles.md](profiles.md) explains the figures.

| Name | Labels | Meaning |
| --- | --- | --- |"""


def page():
    lines = [PROCESS]
    metrics = Metrics(lambda: None)
    declared = [it for it in vars(metrics).values() if hasattr(it, "describe")]
    families = [(family, it._labelnames) for it in declared for family in it.describe()]
    families += [(it, it.samples[-1].labels) for it in metrics.lookups.collect()]
    for family, names in families:
        name = family.name.removeprefix("visitprofiles_") + "_total" * (family.type == "counter")
        labels = ", ".join(f"`{label}`" for label in names)
        lines.append(f"| `{name}` | {family.type} | {labels} | {family.documentation} |")
    lines.append(MODEL)
    for gauge in GAUGES:
        labels = ", ".join(f"`{label}`" for label in (gauge.label or "").split())
        lines.append(f"| `{gauge.name}` | {labels} | {gauge.text} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
