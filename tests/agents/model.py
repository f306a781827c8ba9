"""A scripted model that does one task with whichever agent's tools it is given.

It knows only what the request tells it, so the task fails if a result, a summary or an earlier turn is lost.
"""

import base64
import json
import re
import secrets

from tests.agents.strict import READERS, Refused, require
from tests.support import CLIENT_KEY
from tests.support.answers import Answer, Call, Reasoning, Usage, error_body, streamed
from tests.support.provider import Reply

TASK = "Run make-code.sh, put the code that it prints into notes.txt in place of TODO, and check the file."
ENVELOPE = base64.b64encode(b"projector")
PLACEHOLDER = "The code is TODO."


def thought(step):
    return f"Thinking about step {step}: naïve “quotes” and a\nsecond line."


def signature(step):
    return base64.b64encode(f"the provider's signature for step {step}".encode() + b"\xfb\xff").decode()


class Model:
    """Script the provider with it. `interruptions` maps a step to a reply that is sent once in place of that step."""

    def __init__(self, workspace):
        self._notes, self._code = workspace / "notes.txt", secrets.token_hex(6)
        self._notes.write_text(f"{PLACEHOLDER}\n")
        (workspace / "make-code.sh").write_text(f"printf 'code-%s\\n' {self._code}\n")
        self.interruptions, self.input_tokens = {}, {}
        self.steps, self.refusals, self.vendor_calls, self.tool_names = [], [], [], set()
        self._cached = []

    @property
    def conclusion(self):
        return f"Checked: the notes hold code-{self._code}."

    @property
    def file_is_edited(self):
        return self._notes.read_text() == f"The code is code-{self._code}.\n"

    def __call__(self, request):
        if not re.search(r"(/completions|/responses|/messages|enerateContent|/api/chat)$", request.path):
            self.vendor_calls.append(f"{request.host}{request.path}")
            return Reply.json({"error": {"message": "This key is not valid."}}, status=401)
        try:
            return _with_own_id(self._answer(request, self._checked(request)))
        except (Refused, LookupError) as refusal:
            self.refusals.append(repr(refusal))
            return Reply.json(error_body(request.dialect, 400, repr(refusal)), status=400)

    def _checked(self, request):
        require(CLIENT_KEY not in f"{request.target} {request.headers}", "the client's key came along")
        require(ENVELOPE not in request.body, "one of the proxy's envelopes came along")
        prompt = READERS[request.host, request.dialect](request.json)
        require(len({(tool.namespace, tool.name) for tool in prompt.tools}) == len(prompt.tools), "a tool comes twice")
        for turn in prompt.turns:
            for step in re.findall(r"Taking step (\d)", turn.text):
                require(turn.thought in (None, thought(step)), f"step {step} came back with {turn.thought!r}")
                require(turn.signature in (None, signature(step)), f"step {step} came back with {turn.signature!r}")
        return prompt

    def _answer(self, request, prompt):
        seen = request.body.decode()
        step = 1 + max(map(int, re.findall(r"(?:Taking|Got as far as) step (\d)", seen)), default=0)
        if "complexity_score" in seen and not prompt.tools:  # Gemini CLI chooses between its models
            return Answer(json.dumps({"complexity_reasoning": "One small edit.", "complexity_score": 10}))(request)
        if step > 1 and re.search(r"summar", json.dumps(prompt.cached[-2:]), re.I) and "Got as far as" not in seen:
            self.steps.append("summary")
            self._cached = []
            return Answer(f"<summary>Got as far as step {step - 1}, with {_code_in(seen)}.</summary>")(request)
        require(TASK in seen or "Got as far as" in seen, "the task is lost")
        self._require_prefix(prompt.cached)
        self.tool_names |= {tool.name for tool in prompt.tools}
        if interruption := self.interruptions.pop(step, None):
            return interruption
        self.steps.append(step)
        return self._take(step, seen, Hands(prompt.tools, self._notes), request)

    def _require_prefix(self, cached):
        require(len(cached) >= len(self._cached), "the prompt is shorter than the last one")
        for before, now in zip(self._cached, cached, strict=False):
            require(before == now, f"the last prompt is no prefix of this one: {before!s:.600} became {now!s:.600}")
        self._cached = cached

    def _take(self, step, seen, hands, request):
        reasoning = Reasoning(thought(step), None if request.host == "api.deepseek.com" else signature(step))
        match step:
            case 1:
                actions = [hands.run("sh make-code.sh"), hands.read()]
            case 2:
                require(PLACEHOLDER in seen, "the second of two parallel results is lost")
                actions = [hands.edit(PLACEHOLDER, f"The code is {_code_in(seen)}.")]
            case 3:
                actions = [hands.run("sed 's/^/checked: /' notes.txt")]
            case _:
                require(f"checked: The code is {_code_in(seen)}." in seen, f"the edit was not made: {seen[-1500:]}")
                return Answer(reasoning, self.conclusion)(request)
        calls = [Call(tool.name, given, f"call_{step}_{n}") for n, (tool, given) in enumerate(actions)]
        usage = Usage(input=self.input_tokens.get(step, 9000))
        answer = Answer(reasoning, f"Taking step {step}.", *calls, usage=usage)
        if request.dialect == "responses":
            return _with_codexs_calls(answer, {tool.name: tool for tool, _ in actions}, request.stream)
        return answer(request)


class Hands:
    """Each action is a tool and its arguments."""

    def __init__(self, tools, notes):
        self._tools, self._notes = {tool.name: tool for tool in tools}, str(notes)

    def run(self, command):
        if "exec" in self._tools:
            return self._freeform("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output);")
        if "exec_command" in self._tools:
            return self._tools["exec_command"], {"cmd": command}
        return self._tools.get("Bash") or self._tools["run_shell_command"], {"command": command}

    def read(self):
        if tool := self._tools.get("Read") or self._tools.get("read_file"):
            return tool, {"file_path": self._notes}
        return self.run("cat notes.txt")

    def edit(self, old, new):
        patch = f"*** Begin Patch\n*** Update File: notes.txt\n@@\n-{old}\n+{new}\n*** End Patch\n"
        change = {"file_path": self._notes, "old_string": old, "new_string": new}
        if "exec" in self._tools:
            return self._freeform("exec", f"text(await tools.apply_patch({json.dumps(patch)}));")
        if "apply_patch" in self._tools:
            return self._freeform("apply_patch", patch)
        if "Edit" in self._tools:
            return self._tools["Edit"], change
        return self._tools["replace"], change | {"instruction": "Fill in the code."}

    def _freeform(self, name, text):
        tool = self._tools[name]
        return tool, text if tool.freeform else {tool.parameters[0]: text}


def _with_own_id(reply):
    """Claude Code joins the answers that share an id into one turn."""
    own = f"_{secrets.token_hex(8)}".encode()
    steps = [step.replace(b"_scripted", own) for step in reply.steps]
    return Reply(*steps, status=reply.status, headers=reply.headers, before=reply.before)


def _code_in(seen):
    require(found := re.search(r"code-[0-9a-f]{12}", seen), f"the command's output is lost: {seen[-1500:]}")
    return found[0]


def _with_codexs_calls(answer, tools, stream):
    """OpenAI knows Codex's namespaces and freeform tools, so its calls to them have their own shape."""

    def reshaped(value):
        match value:
            case {"type": "function_call", "name": name}:
                item = value | ({"namespace": tools[name].namespace} if tools[name].namespace else {})
                if tools[name].freeform:
                    item |= {"type": "custom_tool_call", "input": item.pop("arguments")}
                return item
            case dict():
                return {key: reshaped(each) for key, each in value.items()}
            case list():
                return [reshaped(each) for each in value]
        return value

    if not stream:
        return Reply.json(reshaped(answer.body("responses")))
    events = [event for event in answer.events("responses") if "function_call_arguments" not in event["type"]]
    return streamed("responses", *reshaped(events))
