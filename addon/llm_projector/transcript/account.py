"""What llm-projector did on an exchange. It reads plain data, which may come from a file that another release saved."""

from llm_projector.transcript.layout import facts, listed, section
from llm_projector.wire.jsonio import Json

REPAIRS = {
    "arguments_fitted": "a call's arguments were converted to fit the tool's schema",
    "call_ids": "call ids were rewritten into ones that this provider accepts",
    "content_parts": "content came as a list of parts and was made a string",
    "empty_arguments": "a call had no arguments and got {}",
    "empty_final_output": "the final event listed no output and got the streamed items",
    "ends_on_assistant": "the history ended on the assistant, so a user turn was added",
    "finish_reason": "the finish reason was corrected",
    "foreign_reasoning": "reasoning that this provider did not issue was left out",
    "garbage_frame": "an event that was not JSON was skipped",
    "item_ids": "the ids of output items were rewritten",
    "missing_block_start": "a content block was never opened, so its start was added",
    "missing_block_stop": "a content block was never closed, so its stop was added",
    "missing_call_id": "a call had no id and got one",
    "missing_choices": "a chunk had no choices and got an empty list",
    "missing_done_marker": "the stream had no [DONE] and got one",
    "missing_delta": "a choice had no delta and got an empty one",
    "missing_event_names": "events had no names and got them from their types",
    "missing_finish_reason": "the answer gave no finish reason, so one was added",
    "missing_indexes": "events did not say which item or part they belong to, and got its number",
    "missing_item_events": "events that open or close an item were missing and were added",
    "missing_message_start": "the stream had no message_start, so one was added",
    "missing_message_stop": "the stream had no message_stop, so one was added",
    "missing_role": "the answer named no role and got assistant",
    "missing_usage": "token counts that clients require were missing and were filled in",
    "orphan_tool_result": "a tool result had no call and was sent as text",
    "reasoning_fallback": "the answer held only reasoning, which was repeated as text",
    "reasoning_placeholder": "earlier reasoning that the provider requires is gone, so it got a placeholder",
    "repeated_role": "later chunks named the role again, and it was removed",
    "schema_in_prompt": "the output schema was put into the prompt",
    "terminal_repair": "the stream was whole but had no final event, so one was added",
    "text_in_block_start": "text in a block's start was moved into a delta",
    "think_tags": "text inside <think> tags became reasoning",
    "thinking_off_for_forced_tool": "thinking was switched off so that a tool could be forced",
    "tool_fragments": "the pieces of streamed calls were put into the standard form",
    "tool_results_paired": "each call got a result directly after it, or a note that it has none",
}


def client_leg(tag: str, report: Json) -> str:
    said = report.get
    attempts = [attempt.rpartition(":") for attempt in said("attempts", ())]
    return section(
        f"EXCHANGE {tag} · client leg",
        facts(
            [
                ("client", listed(said("model"), said("client"), said("mode"))),
                ("provider", listed(said("target"), said("provider_dialect"), said("provider_mode"))),
                ("route", said("target") and _route(said("route"))),
                *(("attempt", f"{target} → {status}") for target, _, status in attempts),
                ("outcome", listed(said("outcome"), f"{said('seconds', 0):.2f} s", said("error"))),
                *(("repair", f"{name}: {REPAIRS[name]}" if name in REPAIRS else name) for name in said("repairs", ())),
                *(("lost", what) for what in said("losses", ())),
                ("trace", said("trace")),
            ]
        ),
    )


def provider_leg(tag: str, leg: Json, error: str | None) -> str:
    provider = listed(leg.get("target"), leg.get("dialect"))
    return section(
        f"EXCHANGE {tag} · provider leg",
        facts([("provider", provider), ("route", _route(leg.get("route"))), ("error", error)]),
    )


def _route(glob: str | None) -> str:
    return f'model = "{glob}"' if glob else "none matched, so it went to the provider that the client addressed"
