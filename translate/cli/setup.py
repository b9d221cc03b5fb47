"""The command that looks at the installation."""

from translate.cli import display
from translate.cli.common import JSON, finish, main
from translate.core.results import Json


@main.command()
@JSON
def doctor(as_json: bool) -> None:
    """Show the toolkits, compilers and GPU here, and how far each direction can be checked."""
    from translate.commands import doctoring

    finish(lambda progress: doctoring.doctor(), _show, as_json, quiet=True)


def _show(result: Json) -> None:
    rows = [["GPU", f"{result['gpu']} ({result['arch']})" if result["gpu"] else "none"], ["Python", result["python"]]]
    rows += [[each["name"], each["version"] if each["works"] else "missing or broken"] for each in result["toolkits"]]
    rows += [[each["name"], each["path"] or "missing"] for each in result["compilers"]]
    rows += [[f"A {each['name']} kernel", _how_far(each)] for each in result["languages"]]
    rows.append(["Sandbox", "Landlock and seccomp" if result["sandbox"] else "none"])
    display.table(["Part", "Found"], rows)
    directions = [[each["name"], each["checked"], ", ".join(each["missing"])] for each in result["directions"]]
    display.table(["Direction", "Checked here", "Lacks"], directions)
    display.show_diagnostics(result["diagnostics"])


def _how_far(language: Json) -> str:
    if language["runs"]:
        return "compiles and runs"
    if not language["compiles"]:
        return "does not compile"
    return f"compiles, and does not run: {language['problem']}" if language["problem"] else "compiles"
