"""`lockstep commit interface=chat`: has a language model write a program, and asks before that is built and vetted.

The model supplies the text of one source file and nothing else. This script chooses all paths and writes the build
file. Until the user agrees, the text is only parsed by the compiler, and may name no file but known headers.
"""

import argparse
import http.client
import ipaddress
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import NoReturn

KEY_VARIABLE = "OPENAI_API_KEY"
SOURCE = "Main.cpp"
CHARACTERS_PER_TOKEN = 3  # Fewer than is usual for C++, so that the estimate errs toward a short prompt.
LARGEST_REPLY = 1 << 20
LONGEST_FEEDBACK = 2000
SECONDS_TO_WAIT = 600

BUILD_FILE = f"""\
cmake_minimum_required(VERSION 3.25)
project(Program LANGUAGES CXX)

find_package(Lockstep REQUIRED)

add_executable(program {SOURCE})
target_compile_features(program PRIVATE cxx_std_20)
target_link_libraries(program PRIVATE Lockstep::Lockstep)
"""

RULES = """\
You write C++20 for Lockstep, which implements the C++ API of CNTK 2.7.
Reply with one complete source file, with a main function, in one ```cpp block.
Include only <CNTKLibrary.h>, headers in <Lockstep/...> and standard headers. Do not use #if or assembly.
Train with a Trainer and DataParallelDistributedLearner inside RunWorkers, feed each worker its share, and fix all
seeds, as the first example does. Make up a small data set in the code, unless the request names files.
"""

# For each kind, the task and the files that help with it, the most useful first.
KINDS = {
    "learner": (
        "Write a subclass of Learner whose checkpoint holds all of its state, and a short training that uses it.",
        ["Learners.h", "Dictionary.h", "NDArrayView.h", "Schedules.h", "Variable.h", "Trainer.h"],
    ),
    "function": (
        "Write a subclass of Function with Forward and Backward, and a short training that uses it.",
        ["Function.h", "NDArrayView.h", "NDShape.h", "Value.h", "Variable.h", "Trainer.h"],
    ),
    "program": (
        "Write a training program. Prefer the built-in operators, layers and learners to classes of your own.",
        ["Layers.h", "Losses.h", "Trainer.h", "Learners.h", "FashionMnist/Train.cpp", "MinibatchSource.h", "Value.h"],
    ),
}
FIRST_EXAMPLE = "OwnParts/Train.cpp"


class ChatError(Exception):
    """An error that the user can fix. Its status is 2 if the command line is wrong."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def harmless(text: str) -> str:
    """Spells out each character that could steer a terminal, or hide or reorder what it shows."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    print(harmless(text), flush=True)


def ask(question: str) -> str:
    """Returns the user's line, which is empty at the end of the input."""
    print(question, end=" ", flush=True)
    line = sys.stdin.buffer.readline().decode(errors="replace") if sys.stdin else ""
    if not line.endswith("\n") or not sys.stdin.isatty():
        print(flush=True)
    return line.strip().removeprefix("\ufeff")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_key(keyfile: Path | None) -> str:
    try:
        key = keyfile.read_bytes().decode("utf-8-sig", "replace") if keyfile else os.environ.get(KEY_VARIABLE, "")
    except OSError as error:
        raise ChatError(f"cannot read the keyfile: {error.strerror}. It must be a file that holds the key", 2) from None
    if not re.fullmatch(r"[!-~]+" if keyfile else r"[!-~]*", key.strip()):
        raise ChatError(f"{'the keyfile' if keyfile else KEY_VARIABLE} must hold one word of ASCII: the API key", 2)
    return key.strip()


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an error, because following it would send the key to a server that the user did not name."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


class Endpoint:
    def __init__(self, url: str, key: str, model: str | None, tokens: int, timeout: float) -> None:
        try:
            parts = urllib.parse.urlsplit(url)
            host = parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
        except ValueError:
            host = None
        if not host or not re.fullmatch(r"[!-~]+", url):
            raise ChatError("endpoint must be a URL, as in endpoint=http://127.0.0.1:8080/v1", 2)
        if "@" in parts.netloc:
            raise ChatError(f"endpoint must not hold a password: put the key in {KEY_VARIABLE} or a keyfile", 2)
        if key and parts.scheme == "http" and not is_loopback(host):
            raise ChatError(f"the API key would travel unencrypted: use https, or give no {KEY_VARIABLE} or keyfile", 2)
        path = (parts.path.rstrip("/") or "/v1").removesuffix("/chat/completions") + "/chat/completions"
        self.url = parts._replace(path=path).geturl()
        self.name = f"{parts.scheme}://{parts.netloc}{path}"
        self.key, self.timeout = key, timeout
        self.settings = {"max_tokens": tokens} | ({"model": model} if model else {})
        proxies = urllib.request.ProxyHandler({} if is_loopback(host) else None)
        self.opener = urllib.request.build_opener(NoRedirects, proxies)

    def hide_key(self, text: str) -> str:
        """Servers quote the key in their errors. A key of a few letters is a placeholder, and may be a word of code."""
        return text.replace(self.key, "[the API key]") if len(self.key) >= 8 else text

    def post(self, messages: list[dict[str, str]]) -> str:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        request = urllib.request.Request(
            self.url, json.dumps({"messages": messages, **self.settings}).encode(), headers
        )
        try:
            try:
                with self.opener.open(request, timeout=self.timeout) as response:
                    body: bytes = response.read(LARGEST_REPLY + 1)
            except urllib.error.HTTPError as error:
                detail = self.hide_key(error.read(LARGEST_REPLY).decode(errors="replace"))
                # Newer models of OpenAI's refuse the setting's first name, which is all that some servers know.
                if error.code == 400 and "max_completion_tokens" in detail and "max_tokens" in self.settings:
                    self.settings["max_completion_tokens"] = self.settings.pop("max_tokens")
                    return self.post(messages)
                raise ChatError(f"{self.name} answered {error.code}{self.advice(error)}: {detail[:500]}") from None
        except (OSError, http.client.HTTPException) as error:
            reason = self.hide_key(str(getattr(error, "reason", error)))
            raise ChatError(f"no answer from {self.name}: {reason}. Check endpoint, or raise timeout") from None
        if len(body) > LARGEST_REPLY:
            raise ChatError(f"{self.name} sent more than {LARGEST_REPLY} bytes")
        return body.decode(errors="replace")

    def advice(self, error: urllib.error.HTTPError) -> str:
        if 300 <= error.code < 400:
            target = self.hide_key(error.headers.get("Location", ""))
            return f", a redirect to '{target}', which is not followed (if you trust it, make it the endpoint)"
        hints = {
            400: "check model and context",
            401: f"check {KEY_VARIABLE} or keyfile",
            404: "check endpoint and model",
        }
        return f" ({hints[error.code]})" if error.code in hints else ""

    def reply(self, messages: list[dict[str, str]]) -> tuple[str, bool]:
        """Returns the model's text, and whether the limit on tokens has cut it off."""
        body = self.post(messages)
        try:
            choice = json.loads(body)["choices"][0]
            text = (choice["message"]["content"] or "").encode(errors="replace").decode()
            return self.hide_key(text), choice.get("finish_reason") == "length"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ChatError(f"{self.name} did not send a chat completion: {self.hide_key(body)[:200]}") from None


def kind_of(description: str) -> str:
    """Goes by the first word that names a kind."""
    words = {
        "learner": r"learner|optimi[sz]er|update rule",
        "function": r"function|activation|operator",
        "program": r"train|program|classif|network",
    }
    found = re.search("|".join(rf"(?P<{kind}>\b(?:{pattern}))" for kind, pattern in words.items()), description.lower())
    return (found and found.lastgroup) or "program"


def instructions(kind: str, include: Path, examples: Path, room: int) -> str:
    """Returns the rules, the first example, and as many more files as fit in `room` characters."""
    task, names = KINDS[kind]
    text = f"{RULES}{task}\n"
    for name in [FIRST_EXAMPLE, *names]:
        path, title = (examples / name, f"Example {name}") if "/" in name else (include / "Lockstep" / name, name)
        if not path.is_file():
            raise ChatError(f"interface=chat needs an installed Lockstep with its examples, but {path} is missing")
        whole = path.read_text(encoding="utf-8")
        for content in (whole, re.sub(r"(?m)^\s*//.*\n|^ +", "", whole)):
            if len(text) + len(part := f"\n{title}:\n```cpp\n{content}```\n") <= room:
                text += part
                break
        else:
            if name == FIRST_EXAMPLE:
                raise ChatError("the context has no room for an example: raise context, or lower tokens", 2)
    return text


def code_in(reply: str) -> str | None:
    """Returns the longest fenced block. What is saved and compiled is then exactly what the terminal can show."""
    blocks = re.findall(r"(?ms)^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", reply.replace("\r\n", "\n"))
    return harmless(max(blocks, key=len)) if blocks else None


def refusal(code: str, include: Path) -> str | None:
    """Returns why the code may not reach the compiler, whose errors would quote any file that a directive names.

    This errs toward refusing: it takes every # that follows a line break or a comment for a directive.
    """
    ours = [path.relative_to(include).as_posix() for path in [*include.glob("CNTK*.h"), *include.glob("Lockstep/*.h")]]
    header = "|".join([*map(re.escape, ours), r"[a-z_]+(?:\.h)?"])
    allowed = rf'(?:include\s*(?:<(?:{header})>|"(?:{header})")|pragma (?:once|omp)|define|undef|ifn?def|else|endif)'
    joined = re.sub(r"\\[ \t]*\n", "", code)
    for directive in re.finditer(r"(?m)(?:^|\*/)[^!-~\n]*(?:#|%:)[ \t]*(?=(.*))", joined):
        if not re.match(rf"{allowed}(?!\w)", directive[1]):
            return f"#{directive[1][:100]} is not allowed. Include only standard headers and those of Lockstep."
    word = re.search(r"\?\?[=/]|\b(?:_*asm_*|_Pragma)\b", joined)
    return f"{word[0]} is not allowed." if word else None


def run(command: list[str], folder: Path, environment: dict[str, str]) -> tuple[bool, str]:
    """Returns whether a tool has succeeded, and its output."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=SECONDS_TO_WAIT)[0]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode == 0, output.decode(errors="replace")


class Project:
    """The new folder. It is made only when there is code to put in it."""

    def __init__(self, folder: Path, include: Path, environment: dict[str, str]) -> None:
        self.folder, self.include, self.environment = folder, include, environment
        self.compiler = shlex.split(os.environ.get("CXX") or "c++")
        self.is_made = False
        for tool in (self.compiler[0], "cmake"):
            if not shutil.which(tool):
                raise ChatError(f"interface=chat needs {tool}, which is not on the PATH")

    def save(self, code: str) -> None:
        if not self.is_made:
            self.folder.mkdir(parents=True)
            (self.folder / "CMakeLists.txt").write_text(BUILD_FILE)
            self.is_made = True
        (self.folder / SOURCE).write_text(code, encoding="utf-8")

    def compiler_errors(self, code: str) -> str | None:
        """Only parses the code, because an assembler would read any file that the code names."""
        with tempfile.TemporaryDirectory(prefix="lockstep-chat-") as empty:
            Path(empty, SOURCE).write_text(code, encoding="utf-8")
            options = ["-std=c++20", "-fsyntax-only", "-w", "-I", str(self.include), SOURCE]
            succeeded, output = run([*self.compiler, *options], Path(empty), self.environment)
        if succeeded:
            return None
        lines = re.findall(r"(?m)^(?:\S.*?/)?([^/\s]+:\d+:\d+: +(?:fatal error|error|note|required from).*)$", output)
        if not lines:
            raise ChatError(f"the compiler has failed:\n{output[-LONGEST_FEEDBACK:]}")
        return "\n".join(line[:300] for line in lines)[:LONGEST_FEEDBACK]

    def build(self, prefix: Path) -> str | None:
        """Returns the names that the linker misses. Any other error ends the chat, and is not sent to the model."""
        configure = ["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Release"]
        for command in (configure, ["cmake", "--build", "build"]):
            succeeded, output = run(command, self.folder, self.environment)
            if succeeded:
                continue
            missing = dict.fromkeys(re.findall(r"undefined reference to `[^'\n]+'", output))
            if not missing or ".incbin" in output or "Assembler messages" in output:
                raise ChatError(f"{self.folder} cannot be built:\n{output[-LONGEST_FEEDBACK:]}")
            return "\n".join(missing)[:LONGEST_FEEDBACK]
        return None


def parse_options() -> argparse.Namespace:
    """The `lockstep` program has already checked the keys."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("lockstep", "include", "docs", "keyfile", "folder"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("endpoint", "model", "description", "kind"):
        parser.add_argument(f"--{name}")
    for name, default in (("attempts", 4), ("context", 16384), ("tokens", None)):
        parser.add_argument(f"--{name}", type=int, default=default)
    for name in ("vetting", "argument"):
        parser.add_argument(f"--{name}", action="append", default=[])
    return parser.parse_args()


def write_program(
    options: argparse.Namespace, endpoint: Endpoint, project: Project, prompt: list[dict[str, str]]
) -> None:
    """Returns once the user has agreed to a program, and it has been built."""
    correction: list[dict[str, str]] = []  # Only the last attempt goes back, so that the prompt does not grow.
    for attempt in range(1, options.attempts + 1):
        say(f"attempt {attempt} of {options.attempts}: asking {endpoint.name}")
        reply, is_cut = endpoint.reply(prompt + correction)
        code = code_in(reply)
        fault: str | None
        if code is None:
            fault = "The reply was cut off. Write less." if is_cut else "The reply has no ```cpp block."
        else:
            project.save(code)
            fault = refusal(code, project.include) or project.compiler_errors(code)
        if code is not None and fault is None:
            say(f"\n----- {project.folder / SOURCE}\n{code}-----")
            say("A model wrote this code. It is not confined: it can do all that you can do on this machine.")
            if ask("Build it and run it? [y/N]").lower() not in ("y", "yes"):
                raise ChatError(f"nothing was run. The code is in {project.folder}")
            fault = project.build(options.lockstep.parent.parent)
        if fault is None:
            return
        say(fault)
        correction = [
            {"role": "assistant", "content": reply if code is None else f"```cpp\n{code}```"},
            {"role": "user", "content": f"That does not build:\n{fault}\nReply with the whole corrected file."},
        ]
    kept = f" The last one is in {project.folder}." if project.is_made else ""
    raise ChatError(f"none of {options.attempts} attempts builds.{kept} Raise attempts or tokens, or try another model")


def chat(options: argparse.Namespace) -> NoReturn:
    key = read_key(options.keyfile)
    tokens = options.tokens or options.context // 4
    timeout = float(dict(setting.split("=", 1) for setting in options.vetting).get("timeout", SECONDS_TO_WAIT))
    endpoint = Endpoint(options.endpoint, key, options.model, tokens, timeout)
    if options.folder and os.path.lexists(options.folder):
        raise ChatError(f"the folder '{options.folder}' exists already: name a new one", 2)
    description = options.description or ask("Describe the learner, function or training program, in one line:")
    if not description.strip():
        raise ChatError('there is no description: give one, as in description="a learner for Lion"', 2)

    kind = options.kind or kind_of(description)
    names = (Path(kind if number == 1 else f"{kind}-{number}") for number in itertools.count(1))
    folder = options.folder or next(name for name in names if not os.path.lexists(name))
    environment = {n: v for n, v in os.environ.items() if n != KEY_VARIABLE and endpoint.hide_key(v) == v}
    project = Project(folder, options.include.resolve(), environment)

    # The context must also hold the last attempt, its errors and the next attempt.
    room = (options.context - 2 * tokens) * CHARACTERS_PER_TOKEN - len(description) - LONGEST_FEEDBACK
    system = instructions(kind, project.include, options.docs / "Examples", room)
    say(f"writing a {kind} into {folder}")
    write_program(
        options, endpoint, project, [{"role": "system", "content": system}, {"role": "user", "content": description}]
    )

    # The checks replace this process, so the program has no ancestor of ours whose environment holds the key.
    command = ["commit", "interface=manual", *options.vetting, "--", str(folder / "build/program"), *options.argument]
    say(shlex.join(["lockstep", *command]))
    os.execve(options.lockstep, [options.lockstep, *command], environment)


def main() -> int:
    try:
        chat(parse_options())
    except (ChatError, OSError, subprocess.TimeoutExpired) as error:
        print(f"lockstep: {harmless(str(error))}", file=sys.stderr)
        return error.status if isinstance(error, ChatError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
