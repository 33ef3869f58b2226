"""The part of `lockstep run comm=globus` that talks to Globus Compute, beside the job's coordinator.

    launch_globus.py TERMINAL LOCKSTEP FOLDER (ENDPOINT WORKERS INVITATION)... -- KEY... -- PROGRAM...

It submits each site's `lockstep run join=...` as a task, and reports how the tasks fare. It fails if a task does.
The line `end` on standard input says that the job is over, and `abandon` that the sites' last results are not wanted.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any, NoReturn

SECONDS_FOR_LAST_RESULTS = 8  # The coordinator waits for ten.
LONGEST_POLLING_PERIOD = 30
VARIABLES_OF_THIS_HOST = ("LOCKSTEP_PYTHON", "LOCKSTEP_KERNEL_CACHE", "LOCKSTEP_GPU_MODULE", "LOCKSTEP_LAUNCHER_PIPE")


def say(text: str) -> None:
    print(f"lockstep: {text}", file=sys.stderr, flush=True)


def fail(text: str) -> NoReturn:
    say(text)
    os._exit(1)


try:
    import globus_compute_sdk as compute  # type: ignore[import-not-found, unused-ignore]
    import globus_sdk  # type: ignore[import-not-found, unused-ignore]
except ImportError as error:
    fail(
        f"comm=globus needs the Python package globus-compute-sdk, which {sys.executable} cannot import ({error}). "
        "Install it with pip, or set LOCKSTEP_PYTHON to a Python that has it"
    )


def join_job(
    name: str,
    lockstep: str,
    folder: str,
    invitation: str,
    variables: dict[str, str],
    keys: list[str],
    program: list[str],
) -> list[object]:
    """Runs one site of a Lockstep job. Returns its exit status, and the ends of its output and of its errors."""
    # This function travels as source text to a Python of any version, so it can use nothing else of this file.
    import os
    import shutil
    import subprocess
    import tempfile
    from pathlib import Path

    own = shutil.which(lockstep) or shutil.which("lockstep")
    place = Path.home() / (folder[2:] if (folder + "/").startswith("~/") else folder)
    if not own:
        return [127, "", f"lockstep is neither at {lockstep} nor on the PATH of the endpoint's workers"]
    if not place.is_dir():
        return [1, "", f"there is no folder {place}: name the sites' working folder with folder=PATH"]
    environment = {**os.environ, **variables, "PWD": str(place)}
    # The invitation's file has no name and only its owner can read it, so nothing is left however the task ends.
    with tempfile.TemporaryFile() as secret, (place / f"{name}.out").open("w+b") as output:  # noqa: SIM117
        with (place / f"{name}.err").open("w+b") as errors:
            secret.write(invitation.encode())
            secret.flush()
            words = [own, "run", *keys, f"invite=/proc/self/fd/{secret.fileno()}", "--"]
            words += [own if program[0] == lockstep else program[0], *program[1:]]
            status = subprocess.call(
                words,
                cwd=place,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                pass_fds=[secret.fileno()],
            )
            ends = []
            for file in (output, errors):
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - 262144))
                ends.append((f"(the rest is in {file.name})\n" if start else "") + file.read().decode(errors="replace"))
    return [status, *ends]


def explanation(error: Exception) -> str:
    if isinstance(error, globus_sdk.login_flows.CommandLineLoginFlowEOFError):
        return (
            "you are not logged in. Run this command once in a terminal, or set GLOBUS_COMPUTE_CLIENT_ID and "
            "GLOBUS_COMPUTE_CLIENT_SECRET"
        )
    if isinstance(error, globus_sdk.GlobusAPIError):
        return f"the service answers {error.http_status}: {error.message or error.text}"
    return f"{error}: {error.__cause__}" if error.__cause__ else str(error)


class Site:
    def __init__(self, endpoint: str, workers: str, invitation: str) -> None:
        self.endpoint, self.workers = endpoint, workers
        self.invitation = Path(invitation).read_text()
        Path(invitation).unlink()
        self.task = self.news = ""
        self.has_ended = self.has_failed = False

    def report(self, news: str) -> None:
        if news != self.news:
            say(f"the task at endpoint {self.endpoint} {news}")
        self.news = news

    def poll(self, client: Any, is_over: threading.Event) -> None:
        try:
            task = client.get_task(self.task)
        except compute.errors.TaskExecutionFailed as error:
            task = {"pending": False, "reason": error.remote_data.strip()}
        except (globus_sdk.GlobusError, compute.errors.SerializationError) as error:
            return self.report(f"cannot be followed for now: {explanation(error)}")  # The job does not depend on it.
        if task["pending"]:
            return None if is_over.is_set() else self.report(f"is {task['status']}")
        self.has_ended = self.has_failed = True
        if "result" not in task:
            return self.report(f"has no result: {task['reason']}")
        status, output, errors = task["result"]
        self.has_failed = status != 0
        print(output, end="", flush=True)
        for line in errors.splitlines():
            print(f"[site {self.endpoint[:8]}] {line}", file=sys.stderr)


def follow(client: Any, sites: list[Site], is_over: threading.Event) -> None:
    """Asks the service less often the longer the job runs."""
    start = time.monotonic()
    while not is_over.wait(min(1 + (time.monotonic() - start) / 10, LONGEST_POLLING_PERIOD)):
        for site in sites:
            if not site.has_ended:
                site.poll(client, is_over)
        # The coordinator knows nothing of a site that fails before it has joined.
        if (failed := [site.endpoint for site in sites if site.has_failed]) and not is_over.wait(1):
            fail(f"the task has failed at endpoint {', '.join(failed)}")
    while not all(site.has_ended for site in sites):
        for site in sites:
            if not site.has_ended:
                site.poll(client, is_over)
        time.sleep(0 if all(site.has_ended for site in sites) else 0.5)


def watch_coordinator(sites: list[Site], is_over: threading.Event) -> None:
    wants_results = os.read(0, 100) == b"end\n"
    is_over.set()
    time.sleep(SECONDS_FOR_LAST_RESULTS if wants_results and any(site.task for site in sites) else 0)
    for site in sites:
        if site.task and not site.has_ended:
            site.report("has not ended yet. It cannot be cancelled, but its invitation is void")
    os._exit(0)


def main() -> None:
    terminal, lockstep, folder, *rest = sys.argv[1:]
    first = rest.index("--")
    second = rest.index("--", first + 1)
    triples, keys, program = rest[:first], rest[first + 1 : second], rest[second + 1 :]
    variables = {name: value for name, value in os.environ.items() if name.startswith("LOCKSTEP_")}
    for name in VARIABLES_OF_THIS_HOST:
        variables.pop(name, None)
    sites = [Site(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    is_over = threading.Event()
    threading.Thread(target=watch_coordinator, args=(sites, is_over), daemon=True).start()

    sys.stdin = Path(terminal or os.devnull).open()  # noqa: SIM115 - The SDK asks there for the code of a login.
    # Source text and JSON mean the same to every version of Python, unlike the SDK's default, which is dill.
    warnings.filterwarnings("ignore", "\nEnvironment differences")
    step = "cannot use Globus Compute"
    try:
        client = compute.Client(
            code_serialization_strategy=compute.serialize.PureSourceTextInspect(),
            data_serialization_strategy=compute.serialize.JSONData(),
        )
        function = client.register_function(join_job)
        for site in sites:
            step = f"cannot submit a task to endpoint {site.endpoint}"
            name = f"lockstep-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{site.endpoint}"
            batch = client.create_batch(result_serializers=["globus_compute_sdk.serialize.JSONData"])
            own_keys = [*keys, f"workers={site.workers}"]
            batch.add(function, (name, lockstep, folder, site.invitation, variables, own_keys, program))
            site.task = client.batch_run(site.endpoint, batch)["tasks"][function][0]
            site.report(f"has the id {site.task}. It will write to {Path(folder, name)}.out and .err")
    except Exception as error:
        fail(f"{step}: {explanation(error)}")
    follow(client, sites, is_over)


main()
