"""globus_service.py FOLDER: a stand-in for Globus Compute and Auth, where the SDK's environment `local` has them.

Its routes are those that globus_sdk's ComputeClientV2 and V3 call. It really runs each task, in a Python that has no
packages, as one of another version could not use ours. The home of an endpoint is the folder FOLDER/ID. The task waits
while that has a file `offline`, and its worker is lost if it has a file `broken`. No task can be looked up while
FOLDER has a file `outage`.
"""

import json
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import environ
from pathlib import Path
from urllib.parse import parse_qs

from globus_compute_sdk.serialize import ComputeSerializer, JSONData, PureSourceTextInspect

FOLDER = Path(sys.argv[1])
WORKER = """
import json, sys
source, name, args, kwargs = json.load(sys.stdin)
exec(source, space := {})
json.dump(space[name](*args, **kwargs), sys.stdout)
"""
SERIALIZER = ComputeSerializer(allowed_deserializer_types=[PureSourceTextInspect, JSONData])
functions: dict[str, str] = {}
tasks: dict[str, dict] = {}


def run(task: dict, home: Path, code: str, payload: str, result_serializers: list[str]) -> None:
    while (home / "offline").exists():
        time.sleep(0.1)
    if (home / "broken").exists():
        return task.update(exception="parsl.executors.errors.WorkerLost: the worker is lost", status="failed")
    function, args, kwargs = SERIALIZER.unpack_and_deserialize(code + payload)
    source = PureSourceTextInspect().chomp(SERIALIZER.unpack_buffers(code)[0]).partition(":")[2]
    task["status"] = "running"
    worker = subprocess.run(
        [environ.get("ENDPOINT_PYTHON", sys.executable), "-ISc", WORKER],
        input=json.dumps([source, function.__name__, args, kwargs]),
        env=environ | {"HOME": str(home), "TMPDIR": str(home)},
        cwd="/",
        capture_output=True,
        text=True,
        check=False,
    )
    task["details"] = {"python_version": "3.99.0", "dill_version": "9", "endpoint_id": home.name}
    if worker.returncode != 0:
        return task.update(exception=worker.stderr, status="failed")
    task.update(result=SERIALIZER.serialize_from_list(json.loads(worker.stdout), result_serializers), status="success")


def tokens(form: dict[str, list[str]]) -> tuple[int, dict]:
    if form["grant_type"] != ["client_credentials"]:
        return 401, {"message": f"the code {form['code'][0]} is wrong"}
    common = {"access_token": "granted", "expires_in": 3600, "token_type": "Bearer"}
    first, *others = (
        common | {"scope": scope, "resource_server": "funcx_service" if "/" in scope else "auth.globus.org"}
        for scope in set(form["scope"][0].split())
    )
    return 200, first | {"other_tokens": others}


def answer(method: str, path: list[str], body: dict) -> tuple[int, dict]:
    match method, path:
        case "GET", ["v2", "version"]:
            return 200, {"min_sdk_version": "1.0.0", "min_ep_version": "1.0.0"}
        case "POST", ["v3", "functions"]:
            functions[name := str(uuid.uuid4())] = body["function_code"]
            return 200, {"function_uuid": name}
        case "POST", ["v3", "endpoints", endpoint, "submit"] if (FOLDER / endpoint).is_dir():
            [(function, [payload])] = body["tasks"].items()
            name = str(uuid.uuid4())
            tasks[name] = {"task_id": name, "status": "waiting-for-ep"}
            arguments = (tasks[name], FOLDER / endpoint, functions[function], payload, body.get("result_serializers"))
            threading.Thread(target=run, args=arguments).start()
            return 200, {"tasks": {function: [name]}, "endpoint_id": endpoint}
        case "GET", ["v2", "tasks", name] if not (FOLDER / "outage").exists():
            return 200, dict(tasks[name])
    return 404, {"code": "NOT_FOUND", "message": f"there is no {'/'.join(path)}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/v2/oauth2/token":
            status, result = tokens(parse_qs(body))
        elif self.headers.get("Authorization") != "Bearer granted":
            status, result = 401, {"message": "there is no token"}
        else:
            status, result = answer(self.command, self.path.partition("?")[0].split("/")[1:], json.loads(body or "{}"))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass


with ThreadingHTTPServer(("127.0.0.1", 5000), Handler) as server:
    print("the service is up", flush=True)
    server.serve_forever()
