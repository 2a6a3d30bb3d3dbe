// The list of episodes and its filters. Only the rows that have been scrolled to are built.

const ROWS_AT_ONCE = 60;
const descending = (field) => (x, y) => (y[field] ?? -Infinity) - (x[field] ?? -Infinity) || 0;
const ORDERS = {
  "By task": () => 0,
  "Highest reward": descending("reward"),
  "Lowest reward": (x, y) => (x.reward ?? Infinity) - (y.reward ?? Infinity) || 0,
  "Most turns": descending("turns"),
  "Most tokens": descending("tokens"),
  "Slowest": descending("seconds"),
};

const LABEL_VALUES = 20;
const labelText = (name, value) => `${name}: ${value ?? "no value"}`;

// What the rows' labels add to the menus: a filter for each common value, and two orders for each number.
function labelChoices(rows) {
  const [filters, orders] = [[], {}];
  const byName = Map.groupBy(rows.flatMap((row) => [...row.labels]), ([name]) => name);
  for (const name of [...byName.keys()].sort()) {
    const byValue = Map.groupBy(byName.get(name), ([, value]) => value);
    const values = [...byValue.keys()].sort((x, y) => byValue.get(y).length - byValue.get(x).length);
    for (const value of values.slice(0, LABEL_VALUES)) filters.push({ name, value });
    if (!values.some((value) => typeof value === "number")) continue;
    const number = (row, missing) => (typeof row.labels.get(name) === "number" ? row.labels.get(name) : missing);
    orders[`Highest label ${name}`] = (x, y) => number(y, -Infinity) - number(x, -Infinity) || 0;
    orders[`Lowest label ${name}`] = (x, y) => number(x, Infinity) - number(y, Infinity) || 0;
  }
  return { filters, orders };
}

class List {
  constructor(index) {
    Object.assign(this, { index, viewer: new Viewer(index), rows: [], opened: null, asked: 0 });
    const traits = [...new Set(index.rows.flatMap((row) => row.traits))].sort();
    byId("run").append(...index.runs.map((label, run) => option(run, label)));
    byId("outcome").append(...Object.entries(index.outcomes).map(([key, name]) => option(key, name)));
    byId("trait").append(...traits.map((trait) => option(trait, `With ${trait}`)));
    const { filters, orders } = labelChoices(index.rows);
    Object.assign(this, { labelFilters: filters, orders: { ...ORDERS, ...orders } });
    byId("label").append(...filters.map(({ name, value }, at) => option(at, labelText(name, value))));
    byId("label").hidden = filters.length === 0;
    byId("order").append(...Object.keys(this.orders).map((name) => option(name, name)));
    byId("filters").oninput = ({ target }) => target.id === "whole" || this.filter();
    byId("clear").onclick = () => this.only({});
    byId("list").onscroll = ({ target }) => {
      if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) this.extend(target.children.length);
    };
    document.onkeydown = (event) => this.step(event);
  }

  only(chosen) {
    for (const name of ["words", "run", "outcome", "trait", "label"]) byId(name).value = chosen[name] ?? "";
    byId("inside").checked = false;
    return this.filter();
  }

  async filter() {
    const asked = ++this.asked;
    const [run, outcome, trait] = ["run", "outcome", "trait"].map((name) => byId(name).value);
    const words = byId("words").value.trim().toLowerCase();
    const label = this.labelFilters[byId("label").value];
    const chosen = this.index.rows
      .filter((row) => !run || row.run === Number(run))
      .filter((row) => !outcome || row.outcome === outcome)
      .filter((row) => !trait || row.traits.includes(trait))
      .filter((row) => !label || row.labels.get(label.name) === label.value);
    const found = words && byId("inside").checked ? await this.search(chosen, words, asked) : new Set();
    if (asked !== this.asked) return;
    this.rows = chosen.filter((row) => found.has(row) || row.task.toLowerCase().includes(words));
    this.rows.sort(this.orders[byId("order").value]);
    byId("count").textContent = `${this.rows.length.toLocaleString("en")} of ${counted(this.index.rows.length, "episode")}`;
    byId("list").replaceChildren();
    byId("list").scrollTop = 0;
    this.extend(0);
    if (!this.rows.includes(this.opened)) this.open(this.rows[0]);
  }

  // The rows whose transcript holds `words`. It gives up once a newer filter has been asked for.
  async search(rows, words, asked) {
    const holds = (value) =>
      typeof value === "string" ? value.toLowerCase().includes(words) : Object.values(value ?? {}).some(holds);
    const found = new Set();
    const packs = [...Map.groupBy(rows, (row) => row.at[0])];
    for (const [done, [pack, inside]] of packs.entries()) {
      if (asked !== this.asked) break;
      byId("count").textContent = `Searching: ${Math.round((100 * done) / packs.length)}%`;
      const lines = await unpack(`pack-${pack}`);
      for (const row of inside) if (holds(JSON.parse(lines[row.at[1]]))) found.add(row);
    }
    return found;
  }

  extend(from) {
    byId("list").append(...this.rows.slice(from, from + ROWS_AT_ONCE).map((row) => this.item(row)));
  }

  item(row) {
    const item = make(
      "button",
      make(`span.outcome.${row.outcome}`, row.task),
      make("b", decimal(row.reward)),
      make("span.muted", runTag(this.index, row.run), row.seed !== null && ` · seed ${row.seed}`),
      make("span.muted", counted(row.turns, "turn")),
      row.labels.size > 0 && make("span.muted.labels", [...row.labels].map((label) => labelText(...label)).join(" · ")),
    );
    item.title = `${spelled(row.task)}: ${this.index.outcomes[row.outcome]}`;
    item.ariaCurrent = row === this.opened;
    item.onclick = () => this.choose(row);
    return item;
  }

  open(row) {
    this.opened = row;
    [...byId("list").children].forEach((item, at) => (item.ariaCurrent = this.rows[at] === row));
    return row ? this.viewer.open(row) : this.viewer.close();
  }

  // Opens a row at the reader's wish, and keeps it in the address.
  async choose(row) {
    history.replaceState(null, "", `#episode-${row.id}`);
    await this.open(row);
    if (byId("viewer").getBoundingClientRect().top < 0) byId("episodes").scrollIntoView();
  }

  step(event) {
    const way = { j: 1, k: -1 }[event.key];
    if (!way || event.target.matches("#words, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const at = this.rows.indexOf(this.opened) + way;
    if (!this.rows[at]) return;
    while (byId("list").children.length <= at) this.extend(byId("list").children.length);
    this.choose(this.rows[at]);
    byId("list").children[at].focus();
  }
}

async function readIndex() {
  const index = JSON.parse((await unpack("index"))[0]);
  const flipped = new Set(index.compared.flatMap(({ a, b, flipped }) => flipped.flatMap((task) => [`${a} ${task}`, `${b} ${task}`])));
  index.rows.forEach((row, id) => {
    row.id = id;
    row.labels = new Map(row.labels);
    if (flipped.has(`${row.run} ${row.task}`)) row.traits.push("a task that flipped");
  });
  return index;
}

// The outcome bars and the flipped tasks lead to their episodes.
function linkFigures(index, list) {
  const goTo = (shown) => shown.then(() => byId("episodes").scrollIntoView());
  for (const part of document.querySelectorAll(".stack button")) part.onclick = () => goTo(list.only(part.dataset));
  document.querySelectorAll(".comparison").forEach((section, number) => {
    const { a, flipped, promptDiff } = index.compared[number];
    section.querySelector(".prompts")?.append(colouredDiff(promptDiff));
    section.onclick = ({ target }) => {
      if (!target.dataset.flip) return;
      const task = flipped[target.dataset.flip];
      const rows = list.viewer.byTask.get(task).filter((row) => row.run === a);
      const solved = (row) => ["clean", "messy"].includes(row?.outcome);
      const differing = rows.find((row) => solved(row) !== solved(list.viewer.partner(row)));
      goTo(list.only({ words: task }).then(() => list.choose(differing ?? rows[0])));
    };
  });
}

async function start() {
  document.querySelectorAll("title, header, section").forEach(spellOut);
  const index = await readIndex();
  const list = new List(index);
  linkFigures(index, list);
  await list.filter();
  window.onhashchange = async () => {
    const linked = index.rows[/^#episode-(\d+)$/.exec(location.hash)?.[1]];
    if (linked) await list.open(linked).then(() => byId("episodes").scrollIntoView());
  };
  window.onhashchange();
}

start().catch((error) => byId("viewer").append(make("p.notice", `This browser cannot show the episodes: ${error}`)));
