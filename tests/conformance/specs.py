"""Runs upstream's specs, unmodified, on fresh clusters, each in a network of its own.

It takes `kicksled`, `kubectl` and `e2e.test` from the path. It fails if a spec does not pass, unless the spec is in
known-failures.txt, and also if a spec that is in there passes. A spec that skips or runs out of time has not passed.
"""

import argparse
import collections
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
SELECTIONS = tomllib.loads((HERE / "selections.toml").read_text())
E2E = ["e2e.test", "--ginkgo.no-color", "--ginkgo.silence-skips", "--provider=skeleton", "--dump-logs-on-failure=false"]

# Deals the nodes out to $0 zones, and then runs its arguments.
LABEL_ZONES = """
for node in $(kubectl get nodes -o name); do
  kubectl label $node topology.kubernetes.io/zone=zone-$(((n += 1) % $0))
done
exec "$@"
"""


def reports_of(command, shows_output=False):
    """Runs the suite. Returns its report on each spec, by the spec's name, and the ended process."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [*command, f"--ginkgo.json-report={report}"]
        stdout = None if shows_output else subprocess.PIPE
        ended = subprocess.run(command, stdout=stdout, stderr=subprocess.STDOUT, errors="replace")
        reports = json.loads(report.read_text())[0]["SpecReports"] if report.exists() else []
    specs = [spec for spec in reports if spec["LeafNodeType"] == "It"]
    return {" ".join([*spec["ContainerHierarchyTexts"], spec["LeafNodeText"]]): spec for spec in specs}, ended


def run(specs, filters, options):
    """Runs the specs on one cluster, one after the other. Returns their verdicts."""
    selection = SELECTIONS[options.selection]
    cluster = ["kicksled", "run", "--isolate", f"--nodes={selection.get('nodes', 2)}", *options.flag, "--"]
    if "zones" in selection:
        cluster += ["sh", "-ec", LABEL_ZONES, str(selection["zones"])]
    limits = [f"--ginkgo.timeout={options.seconds * len(specs)}s", "--ginkgo.grace-period=5s"]
    reports, ended = reports_of([*cluster, *E2E, *filters, *limits], options.serial)
    if ended.returncode and all(report["State"] in ("passed", "skipped") for report in reports.values()):
        # The cluster failed, or the suite did before or after its specs.
        reports = {}
    verdicts = {}
    for spec in specs:
        report = reports.get(spec, {"State": "broken", "RunTime": 0})
        verdicts[spec] = report["State"]
        print(f"{report['State']:9}{report['RunTime'] / 1e9:4.0f} s  {spec}", flush=True)
        if options.logs and ended.stdout and report["State"] != "passed":
            (options.logs / re.sub(r"\W+", "-", spec).strip("-")[:240]).write_text(ended.stdout)
    return verdicts


def exactly(specs):
    return ["--ginkgo.focus= " + re.sub(r"[^\w ]", r"\\\g<0>", spec) + "$" for spec in specs]


def main():
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("selection", nargs="?", default="conformance", choices=SELECTIONS)
    parser.add_argument("--focus", help="run the specs that match this instead")
    parser.add_argument("--skip", help="leave out the specs that match this")
    parser.add_argument("--list", action="store_true", help="only name the specs")
    parser.add_argument("--serial", action="store_true", help="run them all on one cluster, and show the output")
    parser.add_argument("--per-cluster", type=int, default=1, help="how many specs share a cluster")
    parser.add_argument("--jobs", type=int, default=16, help="how many clusters run at once")
    parser.add_argument("--seconds", type=int, default=900, help="the time for each spec")
    parser.add_argument("--logs", type=Path, help="a folder for the output of the specs that do not pass")
    parser.add_argument("--flag", action="append", default=[], help="one for `kicksled run`, as in --flag=-v")
    options = parser.parse_args()

    selection = {"focus": [options.focus]} if options.focus else SELECTIONS[options.selection]
    skips = [*selection.get("skip", []), *filter(None, [options.skip])]
    filters = [f"--ginkgo.focus={it}" for it in selection["focus"]] + [f"--ginkgo.skip={it}" for it in skips]
    reports, ended = reports_of([*E2E, *filters, "--ginkgo.dry-run"])
    chosen = sorted(spec for spec, report in reports.items() if report["State"] == "passed")
    if not chosen or not (options.focus or options.skip or len(chosen) == selection["count"]):
        sys.exit(f"{len(chosen)} specs were chosen, which is not the number expected:\n{ended.stdout[-2000:]}")
    if options.list:
        return print(*chosen, sep="\n")

    if options.serial:
        verdicts = run(chosen, filters, options)
    else:
        count = -(-len(chosen) // options.per_cluster)
        # Slow specs have similar names, so neighbours go to different clusters.
        batches = [chosen[first::count] for first in range(count)]
        with ThreadPoolExecutor(options.jobs) as pool:
            results = pool.map(lambda specs: run(specs, exactly(specs), options), batches)
            verdicts = {spec: verdict for result in results for spec, verdict in result.items()}

    passed = {spec for spec in chosen if verdicts[spec] == "passed"}
    group = collections.Counter(spec.split()[0].strip("[]") for spec in passed)
    groups = collections.Counter(spec.split()[0].strip("[]") for spec in chosen)
    print(f"{len(passed)} of {len(chosen)} passed:", ", ".join(f"{it} {group[it]}/{groups[it]}" for it in groups))
    known = set((HERE / "known-failures.txt").read_text().splitlines())
    problems = [f"{verdicts[spec]}: {spec}" for spec in chosen if spec not in passed | known]
    problems += [f"passes, so remove it from known-failures.txt: {spec}" for spec in sorted(passed & known)]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
