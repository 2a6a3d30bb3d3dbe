// The opened episode beside its twin, or beside another of the same task, turn against turn.

class Viewer {
  constructor(index) {
    this.index = index;
    this.asked = 0;
  }

  ofTask(task, run) {
    return (this.index.byTask.get(task) ?? []).filter((row) => row.run === run);
  }

  // The comparison's pairing: equal seeds first, then what is left in the order of its seeds.
  partner(row) {
    const ofRun = (run) => this.ofTask(row.task, run);
    const compared = this.index.compared.flatMap(({ a, b }) => (a === row.run ? [b] : b === row.run ? [a] : []));
    const theirs = compared.map(ofRun).find((rows) => rows.length) ?? [];
    const waiting = Map.groupBy(theirs, (each) => each.seed);
    const unmatched = [];
    for (const mine of ofRun(row.run)) {
      const match = waiting.get(mine.seed)?.shift();
      if (!match) unmatched.push(mine);
      else if (mine === row) return match;
    }
    return [...waiting.values()].flat()[unmatched.indexOf(row)];
  }

  // The twin's episode of the same run that finished nearest in time, so in training by nearly the same model.
  twin(row) {
    const distance = (other) => Math.abs(other.id - row.id);
    return row.twin !== row.task && this.ofTask(row.twin, row.run).sort((x, y) => distance(x) - distance(y))[0];
  }

  open(row) {
    const twin = byId("beside").value === "twin" && this.twin(row);
    const place = (each) => `${each.permitted ? 0 : 1} ${each.order}`;
    if (twin) return this.show(place(row) < place(twin) ? [row, twin] : [twin, row]);
    return this.show([row, this.partner(row)].filter(Boolean).sort((x, y) => x.run - y.run));
  }

  close() {
    this.asked++;
    byId("viewer").replaceChildren();
  }

  async show(rows) {
    const asked = ++this.asked;
    const content = await readTranscripts(this.index, rows)
      .then((episodes) => this.sides(rows, episodes))
      .catch(() => make("p.notice", this.index.live
        ? "This episode cannot be read: the server has stopped, or no longer lists it."
        : "This episode cannot be read: the file is damaged or was cut short."));
    if (asked === this.asked) byId("viewer").replaceChildren(make("div", content));
  }

  sides(rows, episodes) {
    const band = (block) => make("div.band", rows.map((row, side) => block(episodes[side], row, side) || make("div")));
    const turns = Math.max(...episodes.map((episode) => episode.turns.length));
    const areTwins = rows[0].task !== rows.at(-1).task;
    const twinOf = (side) => (areTwins ? episodes[1 - side] : undefined);
    return make(
      `div.sides.of-${rows.length}`,
      areTwins ? band((episode, row, side) => taskBlock(row, episode, twinOf(side))) : taskBlock(rows[0], episodes[0]),
      band((episode, row, side) => this.heading(rows, side, episode)),
      band((episode, row, side) => resultBlock(this.index, row, episode, side)),
      band(workBlock),
      Array.from({ length: turns }, (_, at) => band(({ turns }, row, side) => turns[at] && turnBlock(turns[at], at + 1, side, twinOf(side)))),
    );
  }

  heading(rows, side, episode) {
    const row = rows[side];
    const space = episode.actions === "mcp" ? "with MCP tools" : "with a terminal";
    const alone = rows.length === 1;
    return make(
      `div.side.line.run-${row.run % 6}`,
      runTag(this.index, row.run),
      make("span.muted", space),
      make("span.total", this.picker(rows, side), alone && this.picker(rows, 1)),
    );
  }

  // Puts any other episode of the task on one side.
  picker(rows, side) {
    const others = this.index.byTask.get((rows[side] ?? rows[0]).task) ?? [];
    if (others.length < 2) return null;
    const named = (row) => `${this.index.runs[row.run]} · ${decimal(row.reward)} · seed ${row.seed ?? "none"}`;
    const select = make("select", !rows[side] && option("", "Compare with…"), others.map((row) => option(row.id, named(row))));
    select.value = rows[side]?.id ?? "";
    select.ariaLabel = "Another episode of this task";
    select.onchange = () => this.show(Object.assign([...rows], { [side]: others.find((row) => row.id === Number(select.value)) }));
    return select;
  }
}
