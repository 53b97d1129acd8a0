"""`make soak`: a long run of the fault suite, then the recovery times."""

import argparse
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import django
from rich.progress import Progress

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from tests.faults import driver, recovery_times, sabotage  # noqa: E402
from tests.faults.site import EMBEDDED, PRODUCTION, Site  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-up", choices=[PRODUCTION, EMBEDDED], default=PRODUCTION)
    parser.add_argument("--executions", type=int, default=5000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=3, help="of each recovery time; 0 skips them")
    parser.add_argument("--without", choices=sabotage.RULES, default="", help="a rule of the engine to switch off")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="durable-soak-"))
    print(f"Logs and ledger: {folder}", flush=True)
    problems = _soak(folder, options) if options.executions else []
    if options.samples:
        recovery_times.report(Path(tempfile.mkdtemp(dir=folder)), options.set_up, options.samples)
    if problems:
        sys.exit("\n".join(problems[:50]))
    shutil.rmtree(folder)


def _soak(folder, options):
    with Site(folder, options.set_up, environment={sabotage.VARIABLE: options.without}) as site, Progress() as bars:
        starts = bars.add_task("executions", total=options.executions)
        faults = bars.add_task("faults", total=options.faults)

        def progress(started, inflicted):
            bars.update(starts, completed=started)
            bars.update(faults, completed=inflicted)

        report = driver.run(site, options.seed, options.executions, options.faults, progress)
        (totals,) = site.query("SELECT count(*) AS rows, sum(last_event) AS events FROM executions_execution")
        cut_short = site.query("SELECT error FROM executions_event WHERE type = 'InvocationCompleted' AND error <> ''")
    traffic, effects = report.traffic, site.ledger.entries()
    lines = {
        "Set-up": options.set_up + (f", its disk filled by {site.disk.method}" if options.set_up == EMBEDDED else ""),
        "Seconds": round(report.seconds),
        "Starts acknowledged": len(traffic.started),
        "Executions audited, with children": totals["rows"],
        'Starts with isolation="thread"': sum(name.endswith("-shared") for name, _ in traffic.started.values()),
        "Events": totals["events"],
        "Effects": f"{len(effects)}, of which at most once {sum(bool(entry.get('once')) for entry in effects)}",
        "Answers": _listed(Counter(fate for answers in traffic.answers.values() for fate in answers.values())),
        "Operator's actions that took effect": _listed(traffic.actions),
        f"Faults ({report.faults.total()})": _listed(report.faults),
        "Invocations cut short": _listed(Counter(row["error"].split('"')[3] for row in cut_short)),
        "Problems": len(report.problems),
    }
    print("\n".join(f"{name}: {value}" for name, value in lines.items()), flush=True)
    return report.problems


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


if __name__ == "__main__":
    main()
