// The opened episode beside another of the same task, turn against turn.

class Viewer {
  constructor(index) {
    this.index = index;
    this.byTask = Map.groupBy(index.rows, (row) => row.task);
    this.asked = 0;
  }

  // The comparison's pairing: equal seeds first, then what is left in the order of its seeds.
  partner(row) {
    const ofRun = (run) => this.byTask.get(row.task).filter((each) => each.run === run);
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

  open(row) {
    return this.show([row, this.partner(row)].filter(Boolean).sort((x, y) => x.run - y.run));
  }

  close() {
    this.asked++;
    byId("viewer").replaceChildren();
  }

  async show(rows) {
    const asked = ++this.asked;
    const read = async ({ at: [pack, line] }) => JSON.parse((await unpack(`pack-${pack}`))[line]);
    const content = await Promise.all(rows.map(read)).then(
      (episodes) => [taskBlock(rows[0].task, episodes[0]), this.sides(rows, episodes)],
      () => make("p.notice", "This episode cannot be read: the file is damaged or was cut short."),
    );
    if (asked === this.asked) byId("viewer").replaceChildren(make("div", content));
  }

  sides(rows, episodes) {
    const band = (block) => make("div.band", rows.map((row, side) => block(episodes[side], row, side) || make("div")));
    const turns = Math.max(...episodes.map((episode) => episode.turns.length));
    return make(
      `div.sides.of-${rows.length}`,
      band((episode, row, side) => this.heading(rows, side, episode)),
      band((episode, row) => resultBlock(this.index, row, episode)),
      band(workBlock),
      Array.from({ length: turns }, (_, at) => band(({ turns }) => turns[at] && turnBlock(turns[at], at + 1))),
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
    const others = this.byTask.get(rows[0].task);
    if (others.length === 1) return null;
    const named = (row) => `${this.index.runs[row.run]} · ${decimal(row.reward)} · seed ${row.seed ?? "none"}`;
    const select = make("select", !rows[side] && option("", "Compare with…"), others.map((row) => option(row.id, named(row))));
    select.value = rows[side]?.id ?? "";
    select.ariaLabel = "Another episode of this task";
    select.onchange = () => this.show(Object.assign([...rows], { [side]: this.index.rows[select.value] }));
    return select;
  }
}
