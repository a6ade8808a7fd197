"""Makes manual pages and shell completions from what a program says of its own commands."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.workspace import output_of

Command = dict[str, Any]


def command_tree(program: Path) -> Command:
    tree: Command = json.loads(output_of(program, "--command-tree"))
    return tree


def _walk(command: Command, path: str) -> Iterator[tuple[str, Command]]:
    yield path, command
    for inner in command["commands"]:
        yield from _walk(inner, f"{path} {inner['name']}")


def _choices(option: dict[str, str]) -> list[str]:
    listed = re.search(r"\{(.*)\}", option["value"])
    return listed[1].split(",") if listed else []


def _roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def _options(command: Command, with_help: bool) -> str:
    entries = []
    for option in command["options"]:
        name = option["name"]
        if name == "--help" and not with_help:
            continue
        value = ("|".join(_choices(option)) or option["value"]) if name.startswith("-") else ""
        default = f" (default {option['default']})" if option["default"] else ""
        entries.append(
            f".TP\n\\fB{_roff(name)}\\fR \\fI{_roff(value)}\\fR\n{_roff(option['help'] + default)}."
        )
    return "\n".join(entries)


def page(template: str, tree: Command) -> str:
    commands = [
        f".SS {_roff(path)}\n{_roff(command['help'])}.\n{_options(command, False)}".strip()
        for path, command in _walk(tree, tree["name"])
        if not command["commands"]
    ]
    return template.replace("@OPTIONS@", _options(tree, True)).replace(
        "@COMMANDS@", "\n".join(commands)
    )


_BASH = """_{name}() {{
  local word path={name} words current=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$path $word" in {paths}) path="$path $word" ;; esac
  done
  case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{values}
    *) case $path in
{commands}
    esac ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _{name} {name}
"""


def bash_completion(tree: Command) -> str:
    """Where it has no word to offer, the shell offers files."""
    walked = dict(_walk(tree, tree["name"]))
    values: dict[str, str] = {}
    commands = []
    for path, command in walked.items():
        flags = [o for o in command["options"] + tree["options"] if o["name"].startswith("-")]
        values |= {flag["name"]: " ".join(_choices(flag)) for flag in flags if flag["value"]}
        names = " ".join(sorted({flag["name"] for flag in flags}))
        inner = " ".join(each["name"] for each in command["commands"])
        commands.append(
            f"""      "{path}") [[ $current == -* ]] && words="{names}" || words="{inner}" ;;"""
        )
    return _BASH.format(
        name=tree["name"],
        paths=" | ".join(f'"{path}"' for path in walked),
        values="\n".join(f'    {name}) words="{words}" ;;' for name, words in values.items()),
        commands="\n".join(commands),
    )


def _fish_quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def fish_completion(tree: Command) -> str:
    lines = []
    for path, command in _walk(tree, tree["name"]):
        seen = [f"__fish_seen_subcommand_from {word}" for word in path.split()[1:]]
        inner = " ".join(each["name"] for each in command["commands"])
        for each in command["commands"]:
            when = _fish_quoted("; and ".join([*seen, f"not __fish_seen_subcommand_from {inner}"]))
            lines.append(f"-n {when} -f -a {each['name']} -d {_fish_quoted(each['help'])}")
        for option in (o for o in command["options"] if o["name"].startswith("--")):
            when = _fish_quoted("; and ".join(seen) or "true")
            choices = " ".join(_choices(option))
            value = f" -x -a '{choices}'" if choices else " -r" if option["value"] else ""
            lines.append(
                f"-n {when} -l {option['name'][2:]}{value} -d {_fish_quoted(option['help'])}"
            )
    return "".join(f"complete -c {tree['name']} {line}\n" for line in lines)
