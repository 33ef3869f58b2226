"""calls.py PLANTED: each public call of Lockstep/Vetting.h finds the planted faults, and passes their correct twins."""

import subprocess
import sys

# The words for the program, and how its finding must begin and go on.
CASES = [
    ("gradient", "passed", "34 of 48 elements; 2 more lie at kinks"),
    ("gradient double", "passed", "34 of 48 elements; 2 more lie at kinks"),
    ("gradient large", "passed", "2 of 400000 elements"),
    ("gradient large wrong-last", "failed", "element 399999 "),
    ("gradient noisy", "unchecked", "other values each time"),
    ("gradient offset", "unchecked", "lost in rounding"),
    ("gradient steps", "unchecked", "lie at kinks"),
    ("gradient offset double", "passed", ""),
    ("gradient float-inside double slightly-steep", "failed", "Backward gives"),
    *[
        (f"gradient {formula} {precision}", "passed", "")
        for formula in ("cancelling", "rippling", "float-inside")
        for precision in ("float", "double")
    ],
    *[
        (f"gradient {fault} {precision}", "failed", "finite differences give it the gradient")
        for fault in ("no-chain-rule", "wrong-branch", "slightly-steep", "wrong-last", "null-gradient")
        for precision in ("float", "double")
    ],
    ("learner", "passed", "bit for bit"),
    ("built-in-learners", "passed", "bit for bit"),
    ("built-in-learners double", "passed", "bit for bit"),
    ("learner omits-momentum", "failed", "update 1 after a resume"),
    ("learner omits-count", "failed", "m_sampleCount"),
    ("learner ignores-counter", "failed", "ignores the checkpoint's entry 'updates'"),
    ("learner cannot-restore", "failed", "must override CreateCheckpoint and RestoreFromCheckpoint"),
    ("shares", "passed", "3 workers are disjoint, and add up to each of 14 minibatches"),
    ("shares format", "passed", ""),
    ("shares no-state", "passed", ""),
    ("shares whole-for-all", "failed", "leave out 0, repeat 16 and add 0"),
    ("shares drops-one", "failed", "leave out 1, repeat 0 and add 0"),
    ("shares order-by-worker", "failed", "orders alike"),
    ("restore", "passed", "continues exactly"),
    ("restore format", "passed", ""),
    ("restore no-state", "failed", "override GetCheckpointState"),
    ("restore omits-sweep", "failed", "sweeps and seeds"),
    ("restore format counts-reads", "failed", "minibatch 1 after a restore"),
    ("communicator", "passed", "on 3 workers; it does not implement Aggregate, "),
    ("communicator library", "passed", "on 3 workers\n"),
    ("communicator averages", "failed", "view 0 of 3"),
    ("communicator first-view-only", "failed", "view 1 of 3"),
    ("communicator narrows", "failed", "with 2 Doubles"),
    ("communicator rounds-by-rank", "failed", "the same bits"),
    ("communicator no-barrier", "failed", "Barrier must wait"),
    ("communicator gathers-backwards", "failed", "Gather must give"),
]

words = " / ".join(case[0] for case in CASES).split()
output = subprocess.run([sys.argv[1], "calls", *words], stdout=subprocess.PIPE, text=True, check=True).stdout
wrong = [
    f"{case}: expected {verdict} with '{fragment}', but found {line}"
    for (case, verdict, fragment), line in zip(CASES, output.splitlines(keepends=True), strict=True)
    if not line.startswith(verdict) or fragment not in line
]
sys.exit("".join(wrong) or 0)
