"""`sandgym tasks`: one command for each job on a set of tasks."""

from sandgym.cli.output import new_app
from sandgym.cli.tasks import checking, making, sets
from sandgym.cli.tasks.scenarios import scenarios

app = new_app()
app.command("list")(checking.list_tasks)
app.command()(checking.check)
app.command()(making.generate)
app.command()(making.mine)
app.command()(scenarios)
app.command()(sets.split)
app.command("filter")(sets.filter_command)
