"""The table that ends a run."""

import collections

from .program import INVALID, OUTCOMES, REFUSED, TOLD


def summary(results):
    judged = [pair for result in results for pair in (*result.invalid, (result.program, result.verdict))]
    rows = collections.defaultdict(collections.Counter)
    for program, verdict in sorted(judged, key=lambda pair: (pair[0].kind, pair[0].target)):
        rows[f"{program.kind}, {program.target}"][verdict.outcome] += 1
    rows["all"] = sum(rows.values(), collections.Counter())
    lines = [" " * 18 + "".join(f"{outcome:>9}" for outcome in OUTCOMES)]
    lines += [f"{name:18}" + "".join(f"{counts[outcome]:9}" for outcome in OUTCOMES) for name, counts in rows.items()]
    for outcome in (REFUSED, TOLD):
        reasons = collections.Counter(verdict.reason for _, verdict in judged if verdict.outcome == outcome)
        if reasons:
            lines += ["", f"{outcome}, most often:", *(f"{n:5}  {reason}" for reason, n in reasons.most_common(12))]
    verdicts = [verdict for _, verdict in judged if verdict.outcome != INVALID]
    lines += [
        "",
        f"{len(results)} programs, not counting the invalid ones, at "
        f"{sum(result.seconds for result in results) / max(len(results), 1):.1f} s each. "
        f"{sum(v.agreed for v in verdicts)} inputs agreed, and {sum(v.undecided for v in verdicts)} had no one answer.",
    ]
    return "\n".join(lines)
