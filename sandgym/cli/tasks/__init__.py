"""`sandgym tasks`: one command for each job on a set of tasks."""

from sandgym.cli import help_texts
from sandgym.cli.output import new_app
from sandgym.cli.tasks import checking, making, sets
from sandgym.cli.tasks.scenarios import scenarios

app = new_app()


@app.callback()
def group() -> None:
    """List, check, make, split and filter tasks."""


app.command("list")(checking.list_tasks)
app.command()(checking.check)
app.command()(making.generate)
app.command(epilog=help_texts.example("tasks mine path/to/clone --count 20 --out tasks"))(making.mine)
app.command()(scenarios)
app.command()(sets.split)
app.command("filter")(sets.filter_command)
