"""Writes settings.md from the declarations: `python docs/generate_settings.py`."""

from pathlib import Path

from visitprofiles.cli.flags import describe_default, own_fields
from visitprofiles.settings import GROUPS

PAGE = Path(__file__).with_name("settings.md")

INTRODUCTION = """\
# Settings

Each setting has one name, and four places to give it. The first that has it wins:

| Place | Example |
| --- | --- |
| A flag | `--window-hours 12` |
| A variable | `VISITPROFILES_WINDOW_HOURS=12` |
| A file of its name in `--secrets-dir` | `/run/secrets/visitor_key` |
| The TOML file named by `--config` | `window_hours = 12` |

A list is a repeated flag, a TOML array, or a variable with commas between the items. Write the
variable as a JSON array if an item holds a comma. A switch is turned off by `--no-NAME`. Keep
secrets out of flags, which other users of a machine can see.

`visitprofiles COMMAND --help` lists the settings that a command uses. One file can serve all
commands; a name in it that is no setting is an error.
"""


def page():
    lines = [INTRODUCTION]
    for group in GROUPS:
        lines += [f"## {group.__doc__}\n", "| Setting | Default | Meaning |", "| --- | --- | --- |"]
        for name in own_fields(group):
            field = group.model_fields[name]
            default = describe_default(field)
            cells = f"`{name}`", default and f"`{default}`", field.description.replace("*", r"\*")
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
