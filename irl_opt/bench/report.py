"""The report on the benchmark suite."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from irl_opt.bench.suite import BASELINE, SHIFT, Benchmark, shifted_geometric_mean
from irl_opt.reports.document import Report, Section, Verdict
from irl_opt.reports.machine import machine_facts
from irl_opt.reports.outputs import Outputs
from irl_opt.runtime.results import outputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@outputs_of.register
def benchmark_outputs(benchmark: Benchmark) -> Outputs:
    summary, runs = benchmark.summary(), benchmark.runs

    def report() -> Report:
        best, refused = summary.iloc[0], runs[runs["outcome"] == "refused"]
        text = f"Fastest overall: {best['solver']}, with {best['verified']:.0%} verified."
        verdicts = [Verdict(text, bool(runs["verified"].any()))]
        verdicts += [
            Verdict(f"{run['solver']} on {run['case']} was refused: {run['message']}")
            for _, run in refused.iterrows()
        ]
        method = (
            f"Seconds are geometric means shifted by {SHIFT:g} s. A run with no verified answer "
            f"counts as the time limit of {benchmark.time_limit:g} s."
        )
        shown = summary.round({"mean_seconds": 3, "against_best": 2, "peak_megabytes": 0})
        shown = shown.assign(verified=summary["verified"].map("{:.0%}".format))
        times = benchmark.times(np.nan).round(3).reindex(benchmark.times().index).droplevel(0)
        profile = {"Performance profile": lambda: _profile(benchmark)}
        sections = [
            Section("Solvers", method, table=shown.rename(columns=lambda c: c.replace("_", " "))),
            Section("Performance profile", figures=profile, detail=True),
            *_automatic_choice(benchmark),
            Section("Seconds by case", table=times.reset_index(), detail=True),
            Section("Machine", facts=machine_facts()),
        ]
        return Report("Benchmark", verdicts, sections)

    record = {"machine": machine_facts(), "time_limit": benchmark.time_limit}
    return Outputs(
        "benchmark",
        benchmark.to_frame,
        lambda: {**record, "summary": summary, "runs": runs},
        lambda: _profile(benchmark),
        report,
    )


def _automatic_choice(benchmark: Benchmark) -> list[Section]:
    times = benchmark.times(benchmark.time_limit)
    named = [name for name in times.columns if name != "auto" and not name.startswith(BASELINE)]
    if "auto" not in times or not named:
        return []
    rows = []
    for family, cases in times.groupby("family", sort=False):
        means = shifted_geometric_mean(cases)
        worst = (cases["auto"] / cases[named].min(axis=1)).max()
        ratios = {"auto over it": means["auto"] / means[named].min(), "in the worst case": worst}
        rows.append({"family": family, "fastest named": means[named].idxmin(), **ratios})
    return [Section("The automatic choice", table=pd.DataFrame(rows).round(2))]


def _profile(benchmark: Benchmark) -> Figure:
    from irl_opt.reports.figures import COLOURS, new_figure, plain

    times = benchmark.times()
    ratios = times.div(times.min(axis=1), axis=0).fillna(np.inf)
    edge = 2 * np.max(ratios.to_numpy(), where=np.isfinite(ratios.to_numpy()), initial=1.0)
    figure, (ax,) = new_figure(size=(7.0, 3.8))
    for i, name in enumerate(benchmark.summary()["solver"]):
        steps = np.array([1.0, *sorted(ratios[name][np.isfinite(ratios[name])]), edge])
        solved = (ratios[name].to_numpy() <= steps[:, None]).mean(axis=1)
        style = ("-", "--", ":")[i // len(COLOURS) % 3]
        ax.step(steps, 100 * solved, where="post", linestyle=style, label=plain(name))
    ax.set(xscale="log", xlim=(1, edge), ylim=(0, 102), ylabel="% of cases verified")
    ax.set_xlabel("within this many times the fastest run")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure
