"""The rules and their explanations, for a client that shows them offline."""

from __future__ import annotations

import asyncio

from pygls.exceptions import JsonRpcInvalidParams

from torchpit.lsp.session import Server
from torchpit.rulekit.catalogue import RuleEntry, UnknownRule, all_rules, rule_named

RULES = "torchpit/rules"


def register(server: Server) -> None:
    @server.feature(RULES)
    async def rules(ls: Server, params: object) -> list[dict[str, str]]:
        name = getattr(params, "name", None)
        if name is None:
            return await asyncio.to_thread(lambda: list(map(_described, all_rules())))
        try:
            entry = rule_named(str(name))
        except UnknownRule as error:
            raise JsonRpcInvalidParams(str(error)) from error
        return [{**_described(entry), "explanation": entry.explanation}]


def _described(entry: RuleEntry) -> dict[str, str]:
    return {
        "name": entry.name,
        "category": entry.category,
        "severity": entry.severity.value,
        "summary": entry.summary,
    }
