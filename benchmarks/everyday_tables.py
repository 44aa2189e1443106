"""The tables of the questions about everyday work: predicting, searching and auditing."""

from statistics import mean

from benchmarks.report import Results, Table


def agreement(results: Results) -> Table:
    theirs = results["results"]["transformers' pipeline"]["seconds"]
    rows = [
        [
            name,
            f"{row['top1']:.1%}",
            f"{row['agreement']:.1%}",
            f"{row['seconds']:.0f}",
            f"{theirs / row['seconds']:.2f}×",
        ]
        for name, row in results["results"].items()
    ]
    return ["", "Top-1", "Same label as transformers", "Seconds", "Speed"], rows


def runtimes(results: Results) -> Table:
    everyone = results["results"]

    def cells(name: str, row: Results) -> list[str]:
        times = " / ".join(f"{ms:,.0f}" for ms in row["ms"].values())
        if not name.startswith("ours"):
            return [name, f"{row['error']:.1e}", times, ""]
        precision = "bf16" if "bf16" in name else "fp32"
        peer = "ONNX Runtime, int8" if "int8" in name else f"OpenVINO, {precision}"
        gains = " / ".join(f"{everyone[peer]['ms'][batch] / ms:.2f}×" for batch, ms in row["ms"].items())
        return [name, f"{row['error']:.1e}", times, f"{gains} {peer}"]

    headings = ["", "Error of the logits", "ms for a batch of 1 / of 8", "Speed over the peer"]
    return headings, [cells(name, row) for name, row in everyone.items()]


def int8_features(results: Results) -> Table:
    rows = [
        [
            row["merge"],
            f"{row['mean_cosine']:.3f}",
            f"{row['least_cosine']:.3f}",
            f"{row['same_neighbour']:.0%}",
        ]
        for row in results["results"]
    ]
    return ["int8 with `--merge`", "Mean cosine to fp32", "Least", "Same nearest photo"], rows


def wrong_labels(results: Results) -> Table:
    def cell(method: str, name: str, form: str) -> str:
        values = [run[method][name] for run in results["runs"]]
        return f"{mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    headings = [
        f"{results['flipped']} of {results['images']} labels flipped, {len(results['runs'])} seeds",
        "Flips in the top 8% of rows",
        "Flips called wrong",
        "Other labels called wrong",
        "Called wrong with no flips",
    ]
    rows = [
        [
            method,
            cell(method, "in_top", ".0%"),
            cell(method, "found", ".0%"),
            cell(method, "others", ".1f"),
            count,
        ]
        for method, count in results["clean"].items()
    ]
    return headings, rows


def search(results: Results) -> Table:
    rows = [
        [
            run["search"],
            f"{run['queries']:,}",
            f"{run['seconds']:.3f}",
            f"{run['mb']:,.0f}" if run["mb"] else "",
        ]
        for run in results["runs"]
    ]
    return ["", "Queries", "Seconds", "Further memory, MB"], rows
