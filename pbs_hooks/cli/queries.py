"""The commands that answer a question: `nodes` and `check`."""

import argparse
import json
import os
import sys
import textwrap
from typing import Any, Dict, Iterable, List

from nodefilter import Error, parse
from nodefilter.errors import excerpt, printable
from nodefilter.resolver import resolve
from placement.explain import plural

from ..clusters import load_of
from ..dry_run import Verdict, dry_run
from ..qsub import read_options
from .folding import fold
from .sources import load_config, load_source, read_file


def nodes(options: argparse.Namespace) -> int:
    parsed = parse(options.expression)
    source = load_source(options)
    inventory = source.cluster.inventory
    aliases = load_config(options.config).aliases
    names = list(inventory.named(inventory.allowed(resolve(parsed, inventory.schema, aliases))))
    _warn(source.doubts, [options.expression])
    if options.json:
        print(json.dumps(names))
    else:
        for line in fold(names):
            print(printable(line))
        sys.stdout.flush()
        print(f"{len(names):,} of {plural(inventory.size, 'vnode')} match.", file=sys.stderr)
    return 0 if names else 1


def check(options: argparse.Namespace) -> int:
    source = load_source(options)
    script = _script(options.arguments)
    verdict = dry_run(
        options.arguments,
        script,
        source.cluster,
        load_config(options.config),
        load_of(source.nodes, source.cluster.inventory),
    )
    _warn(source.doubts, [*options.arguments, script])
    print(json.dumps(_as_data(verdict)) if options.json else _as_text(verdict))
    return 0 if verdict.accepted else 1


def _script(arguments: List[str]) -> str:
    _, rest = read_options(arguments)
    if not rest or arguments[: -len(rest)][-1:] == ["--"]:
        return ""
    if len(rest) > 1:
        raise Error(f"qsub takes one script after its options, not '{excerpt(' '.join(rest))}'. Check the quotes.")
    if rest[0] != "-" and not os.path.exists(rest[0]):
        print(f"nodefilter: there is no {excerpt(rest[0])}, so its #PBS lines are left out.", file=sys.stderr)
        return ""
    return read_file(rest[0], lambda text: text.replace("\r\n", "\n"))


def _warn(doubts: Dict[str, str], texts: Iterable[str]) -> None:
    asked = " ".join(texts).lower()
    for name in sorted(doubts):
        if name in asked:
            print(f"nodefilter: warning: {doubts[name]}", file=sys.stderr)


def _as_data(verdict: Verdict) -> Dict[str, Any]:
    data: Dict[str, Any] = {"accepted": verdict.accepted, "message": verdict.message}
    if verdict.accepted:
        chunks = [
            {"count": chunk.count, "resources": {field.key: field.value for field in chunk.fields}, "vnodes": vnodes}
            for chunk, vnodes in verdict.chunks
        ]
        data.update(select=verdict.select, same=dict(verdict.same), chunks=chunks)
    return data


def _as_text(verdict: Verdict) -> str:
    if not verdict.accepted:
        return f"No: {verdict.message}"
    lines = [f"Yes: {verdict.message}", f"select={verdict.select}"]
    lines += [f"  pbs.same: {printable(name)}={printable(value)}" for name, value in verdict.same.items()]
    for number, (chunk, vnodes) in enumerate(verdict.chunks, 1):
        names = textwrap.shorten(printable(" ".join(fold(vnodes))), 200, placeholder=" ...")
        lines.append(f"  chunk {number}: {chunk.count:,} on any of {plural(len(vnodes), 'vnode')}: {names}")
    return "\n".join(lines)
