"""A request: its settings, its tools and its history."""

from dataclasses import replace

from llm_projector.dialects import DIALECTS
from llm_projector.exchange import intake
from llm_projector.model.conversation import Conversation, Endpoint, Message, Result, Tool
from llm_projector.model.failure import Failure
from llm_projector.transcript import parts
from llm_projector.transcript.layout import clipped, excerpt, facts, line, listed, quoted, section
from llm_projector.wire import jsonio


def request(body: bytes, endpoint: Endpoint) -> list[str]:
    try:
        read_request = DIALECTS[endpoint.dialect].read_request
        asked = read_request(intake.parsed(body), replace(endpoint, model=endpoint.model or ""))
    except (jsonio.BadJson, Failure) as error:
        return [section("✗ BROKEN REQUEST", [line(str(error)), excerpt(body)])]
    return [
        section(f"REQUEST {listed(endpoint.dialect, asked.model, asked.stream and 'stream')}", _settings(asked)),
        section("TOOLS", map(_tool, asked.tools)) if asked.tools else "",
        *map(_message, asked.messages),
    ]


def _settings(asked: Conversation) -> list[str]:
    thinking, choice, output = asked.thinking, asked.tool_choice, asked.output
    budget = thinking and thinking.budget and f"{thinking.budget:,} tokens"
    return facts(
        [
            ("limit", asked.max_tokens and f"{asked.max_tokens:,} tokens"),
            ("thinking", thinking and (listed(thinking.effort, budget) or "on")),
            ("sampling", listed(*(f"{name} {value}" for name, value in asked.sampling.items()))),
            ("stop", listed(*map(jsonio.text, asked.stop))),
            ("tool use", listed(choice.mode != "auto" and choice.mode, choice.name)),
            ("output", output and (f"JSON schema {output.name}" if output.schema else "JSON")),
            ("continues", asked.continued and asked.source.get(asked.continued, asked.continued)),
            ("purpose", "compaction" if asked.compacting else None),
            ("also sets", listed(*(name for name in asked.untranslatable if name != "type"))),
        ]
    )


def _tool(tool: Tool) -> str:
    properties = (tool.schema or {}).get("properties")
    parameters = f"({', '.join(properties if isinstance(properties, dict) else ())})" if tool.kind == "function" else ""
    summary = clipped(tool.description.lstrip().partition("\n")[0], 70)
    name = parts.qualified(tool.namespace, tool.name) + parameters
    return section(
        listed(name, tool.kind != "function" and tool.kind, tool.deferred and "not loaded"), [quoted(summary)]
    )


def _message(message: Message) -> str:
    only_results = message.parts and all(isinstance(part, Result) for part in message.parts)
    return section("TOOL" if only_results else message.role.upper(), map(parts.shown, message.parts))
