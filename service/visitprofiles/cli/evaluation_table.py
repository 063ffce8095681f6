"""An evaluation as a table for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from visitprofiles.evaluation import Evaluation, MethodScore
from visitprofiles.evaluation.report import RARE_VISITORS, Estimate

_FEW_STEPS = 1000
"""With fewer, a hit rate is uncertain by about 0.03, so a tie says little."""
_WIDTH_WITH_LEADS = 78


def print_evaluation(evaluation: Evaluation, console: Console) -> None:
    console.print(
        f"Trained on {evaluation.training_sessions:,} sessions up to "
        f"{evaluation.split_at:%Y-%m-%d %H:%M} UTC. Scored the next new page at "
        f"{evaluation.steps:,} views of {evaluation.test_sessions:,} later sessions. At "
        f"{evaluation.reachable_share:.0%} of those views, it was a page that training allows to "
        f"be shown ({evaluation.showable_pages:,} in all)."
    )
    is_wide = console.width >= _WIDTH_WITH_LEADS
    figures = ("hit@5", "MRR@10", "coverage", *(("lead hit@5", "lead MRR@10") if is_wide else ()))
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    table = Table("method", *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, score in evaluation.methods.items():
        is_served = name == "served"
        leads = [score.served_hit_rate_lead, score.served_mrr_lead]
        shown = map(_lead, leads if is_wide and not is_served else ())
        table.add_row(name, *_figures(score), *shown, style="bold" if is_served else None)
    if evaluation.deployed:
        table.add_row("served, as deployed", *_figures(evaluation.deployed))
    console.print(table)
    if is_wide:
        note = "A lead is that of served over the method, with its paired 95% interval."
        console.print(note, style="dim")
    if evaluation.rare_pages.steps:
        console.print(f"\nMRR@10 at steps from and to pages with under {RARE_VISITORS} visitors:")
        console.print(_rare_pages(evaluation))
    console.print(_conclusion(evaluation))


def _rare_pages(evaluation: Evaluation) -> Table:
    parts = {
        "from": evaluation.from_rare_pages,
        "to": evaluation.to_rare_pages,
        "either": evaluation.rare_pages,
    }
    columns = (Column(name, justify="right", no_wrap=True) for name in parts)
    table = Table("method", *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in evaluation.rare_pages.methods:
        scores = [f"{it.methods[name].mrr_at_10:.3f}" if it.steps else "" for it in parts.values()]
        title = "served, as deployed" if name == "deployed" else name
        table.add_row(title, *scores, style="bold" if name == "served" else None)
    table.add_row("steps", *(f"{it.steps:,}" for it in parts.values()), style="dim")
    return table


def _figures(score: MethodScore) -> tuple[str, ...]:
    return f"{score.hit_rate_at_5:.3f}", f"{score.mrr_at_10:.3f}", f"{score.coverage:.0%}"


def _lead(lead: Estimate) -> str:
    return f"{lead.value:+.3f}±{lead.high - lead.value:.3f}"


def _conclusion(evaluation: Evaluation) -> str:
    if not evaluation.reachable_share:
        return (
            "No method that is trained once could score: every next page was too rare or too new "
            "in training. Give a log of more traffic, or a sitemap as --catalogue."
        )
    others = {name: score for name, score in evaluation.methods.items() if "served" not in name}
    name = max(others, key=lambda name: others[name].mrr_at_10)
    best, lead = others[name].mrr_at_10, others[name].served_mrr_lead
    if lead.low <= 0 <= lead.high:
        advice = " A longer log may tell them apart." if evaluation.steps < _FEW_STEPS else ""
        return f"In MRR, served does not differ significantly from {name}, the best rival.{advice}"
    by = f"{abs(lead.value) / best:.1%} " if best else ""
    side = "ahead of" if lead.value > 0 else "behind"
    return f"In MRR, served is {by}{side} {name}, the best of the others."
