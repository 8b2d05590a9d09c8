"""Draw the ratios that `run.py` measured. It needs the extra `plot`."""

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(tables: dict[str, list[dict[str, str]]], path: str) -> None:
    figure = Figure((10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(tables), sharex=True, sharey=True)
    for panel, (title, rows) in zip(panels, tables.items(), strict=True):
        names = [row["Workload"] for row in rows]
        ratios, targets = ([float(row[key]) for row in rows] for key in ("Ratio", "Target"))
        panel.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#3b6ea5")
        panel.plot(targets, names, "|", color="#e08a00", markersize=14, mew=2, label="target")
        for name, ratio, target in zip(names, ratios, targets, strict=True):
            panel.text(max(ratio, target) * 1.1, name, f"{ratio:.0f}", va="center", size=8)
        panel.set(title=title, xscale="log", xlim=(1, 500), xlabel="Times as fast as SPU")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[0].legend(loc="lower right", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
