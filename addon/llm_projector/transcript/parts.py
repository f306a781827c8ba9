"""The parts of a message, in a request's history or in an answer."""

from contextlib import suppress

from llm_projector.model import envelope
from llm_projector.model.conversation import Call, Media, Native, Part, Reasoning, Result, Text
from llm_projector.model.failure import Failure
from llm_projector.transcript.layout import clipped, line, listed, quoted, section
from llm_projector.wire import jsonio


def shown(part: Part) -> str:
    match part:
        case Text():
            return quoted(part.text)
        case Reasoning():
            return section(listed("reasoning", _signed(part), not part.text and "no text"), [quoted(part.text)])
        case Call():
            return section(listed(f"call {qualified(part.namespace, part.name)}", part.id), _arguments(part))
        case Result():
            return section(listed("result", part.name, part.call_id, part.is_error and "error"), map(shown, part.parts))
        case Media():
            where = f"{len(part.data.rstrip('=')) * 3 // 4:,} bytes" if part.data else clipped(part.url or "", 200)
            return line(f"[{listed(part.media_type, part.name, where)}]")
        case Native():
            return line(f"[{part.kind}]")


def qualified(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


def _signed(reasoning: Reasoning) -> str:
    if not (seal := reasoning.seal):
        return ""
    if seal.issuer:
        return f"from {seal.issuer}"
    for wrapped in filter(envelope.is_envelope, seal.proof.values()):  # an answer's reader leaves ours unopened
        with suppress(Failure):
            return listed(*{_signed(inner): None for inner in envelope.unwrap_reasoning(wrapped)})
    return "signed" if seal.proof.keys() - {"field", "id"} else ""


def _arguments(call: Call) -> list[str]:
    """One to a line, with strings unescaped: they are often whole files or patches."""
    if call.kind == "freeform":
        return [quoted(call.arguments_text)]
    return [_argument(name, value) for name, value in call.arguments_object.items()]


def _argument(name: str, value: object) -> str:
    if isinstance(value, str) and "\n" in value:
        return section(f"{name}:", [quoted(value)])
    return line(f"{name}: {jsonio.text(value)}")
