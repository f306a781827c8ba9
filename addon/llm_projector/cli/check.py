"""Validate the configuration, show where models go, and try each provider with a small tool call."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from llm_projector.cli import keys, probe
from llm_projector.cli.launch import Setup, add_setup_arguments, launch, setup_from
from llm_projector.exchange.report import printable
from llm_projector.model.settings import DialectName, Settings
from llm_projector.routing.config import Config, Route
from llm_projector.routing.router import Router, Target

_VENDOR_HOSTS: dict[DialectName, str] = {
    "chat": "api.openai.com",
    "responses": "api.openai.com",
    "messages": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
    "ollama": "localhost",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_setup_arguments(parser)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="as a client names it (default: every route)")
    parser.add_argument("--host", help="the host that the client addresses (default: its dialect's vendor)")
    parser.add_argument("--no-probe", action="store_true", help="send nothing")
    parser.add_argument("--timeout", type=_seconds, default=60, metavar="SECONDS", help="for each probe (default: 60)")


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 3600):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 3600")
    return int(text)


def main(args: argparse.Namespace) -> int:
    setup = setup_from(args)
    config = setup.load_config()
    router = Router(config)
    print(f"{setup.config_path}: valid" if setup.config_path else f"No file at {setup.confdir / 'projector.toml'}")
    print("\nRoutes (the first match wins)" if config.routes else "\nNo routes: requests go where clients send them")
    for number, route in enumerate(config.routes, 1):
        print(f"  {number}. {_described_route(route, number, config, setup)}")

    in_use: list[tuple[str, str | None]] = []
    for model in args.models:
        by_client = {client: router.targets(args.host or host, client, model) for client, host in _VENDOR_HOSTS.items()}
        print(f"\n{printable(model)}", *_explanation(by_client, config), sep="\n")
        if model.partition("/")[0] in config.providers and not router.route_for(args.host or "", model):
            print(f"  To try it as a provider's model: llm-projector check --to {printable(model)}")
        in_use += [(each.provider.name, each.model) for targets in by_client.values() for each in targets if each.route]
    if not args.models:
        in_use = [
            (name, model or _only_model(route)) for route in keys.routes_in_reach(config) for name, model in route.to
        ]
    if args.no_probe or not in_use:
        return 0
    return 0 if _probes_pass(list(dict.fromkeys(in_use)), setup, config, args.timeout) else 1


def _only_model(route: Route) -> str | None:
    return None if set(route.model) & set("*?[") else route.model


def _described_route(route: Route, number: int, config: Config, setup: Setup) -> str:
    to = ", then ".join(f"{name}/{model}" if model else name for name, model in route.to)
    remark = "  (command line)" if number <= len(setup.routes) else ""
    if number > len(keys.routes_in_reach(config)):
        remark = "  (never reached)"
    return printable(f"{route.model}{f' at {route.host}' if route.host else ''} -> {to}{remark}")


def _explanation(by_client: dict[DialectName, tuple[Target, ...]], config: Config) -> Iterator[str]:
    """Clients whose requests fare alike share their lines."""
    alike = defaultdict(list)
    for client, targets in by_client.items():
        alike[tuple(_way(targets, config))].append(client)
    for (why, *lines), clients in alike.items():
        yield f"  from {', '.join(clients)} clients: {why}"
        yield from (f"    {printable(line)}" for line in lines)


def _way(targets: Sequence[Target], config: Config) -> Iterator[str]:
    if (route := targets[0].route) is None:
        yield "no route matches, so it goes where the client sends it, with the client's key"
        return
    yield f"route {config.routes.index(route) + 1} ({route.model}) matches"
    for place, target in enumerate(targets):
        yield f"{'then' if place else 'to'} {target}, in {target.dialect}, at {probe.shown_url(target)}"
        yield f"  key: {' or '.join(target.provider.key_variables) or 'none'}"
        if changed := ", ".join(_changed_settings(target.settings)):
            yield f"  settings: {changed}"


def _changed_settings(settings: Settings) -> Iterator[str]:
    defaults = asdict(Settings())
    for name, value in asdict(settings).items():
        if value != defaults[name]:
            may_hold_a_key = name in ("headers", "extra_body")
            yield f"{name}={json.dumps(dict.fromkeys(value, '...') if may_hold_a_key else value)}"


def _probes_pass(in_use: list[tuple[str, str | None]], setup: Setup, config: Config, timeout: int) -> bool:
    routes = [f"probe-{place}={name}/{model or ''}" for place, (name, model) in enumerate(in_use)]
    setup = replace(setup, routes=routes, reverse_port=0)
    router, passed = Router(setup.load_config()), True
    print("\nProviders", flush=True)
    with launch(setup) as proxy:
        for place, (name, model) in enumerate(in_use):
            label, alias = f"{name}/{model}" if model else name, f"probe-{place}"
            [target] = router.targets("", "chat", alias)
            if keys.lacks_key(config.providers[name], setup.environment):
                fault: str | None = f"it has no key.\n{probe.key_advice(target)}"
            elif model is None:
                print(f"  skipped {label}: its route keeps the client's model, so name one: llm-projector check MODEL")
                continue
            else:
                fault = probe.fault(proxy, alias, target, timeout)
            verdict = (
                f"FAILED  {label}: {fault}" if fault else f"ok      {label} made the tool call, in {target.dialect}"
            )
            print("  " + "\n          ".join(map(printable, verdict.split("\n"))), flush=True)
            passed = passed and not fault
    return passed
