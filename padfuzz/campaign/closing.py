"""What a campaign has to say once its lanes are closed."""

from collections.abc import Sequence

from padfuzz.campaign.track import Track
from padfuzz.model.result import Problem, Run

_SUSPECTS = 5  # kept per backend


def conclude(run: Run, tracks: Sequence[Track], named: bool) -> None:
    # Which backend started or answered first is chance, and must not show in the reports.
    labels = list(dict.fromkeys([*(track.spec.label for track in tracks), *run.backends]))
    run.backends = {label: run.backends[label] for label in labels if label in run.backends}
    run.findings.sort(key=lambda finding: labels.index(finding.backend))
    run.suspects = [lead for track in tracks for lead in track.suspects()[:_SUSPECTS]]
    for track in tracks:
        if track.contract is not None:
            run.unavailable.pop(track.spec.label, None)  # a worker that joined later had it
        else:
            why = track.failure or "it did not start in the time given"
            run.unavailable.setdefault(track.spec.label, why)
    if run.state == "interrupted":
        return
    if named:
        idle = (_why_idle(run, track) for track in tracks if not track.abandoned)
        run.problems += [Problem(3, why) for why in idle if why]
    elif not any(track.compared for track in tracks):
        run.problems.append(Problem(3, "no backend compared anything"))


def _why_idle(run: Run, track: Track) -> str:
    """A backend that fails on every case compares none, but its finding is the news."""
    label = track.spec.label
    if track.compared or any(f.backend == label and run.fails(f) for f in run.findings):
        return ""
    if label in run.unavailable:
        why = run.unavailable[label]
    elif run.backends[label].errors:
        why = run.backends[label].first_error.strip().rpartition("\n")[2]
    elif track.suspects() or not run.backends[label].attempted:
        why = "it gave no result in the time given"
    else:
        why = "every case was refused, unsupported or skipped"
    return f"{label} compared nothing: {why}"
