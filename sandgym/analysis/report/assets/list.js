// The list of episodes and its filters. Only the rows that have been scrolled to are built.

const ROWS_AT_ONCE = 60;
const descending = (field) => (x, y) => (y[field] ?? -Infinity) - (x[field] ?? -Infinity) || 0;
const ORDERS = {
  "By task": () => 0,
  "Newest first": descending("id"),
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

// Adds what a menu lacks, as [value, text], and so keeps what the reader has chosen.
function offer(id, choices) {
  const offered = new Set([...byId(id).options].map(({ value }) => value));
  for (const [value, text] of choices) if (!offered.has(String(value))) byId(id).append(option(value, text));
  byId(id).hidden = byId(id).options.length < 2;
}

const FILTERS = ["run", "outcome", "trait", "label", "family"];

class List {
  constructor(index) {
    Object.assign(this, { index, viewer: new Viewer(index), rows: [], opened: null, asked: 0, orders: { ...ORDERS } });
    this.fillMenus();
    if (index.live) byId("order").value = "Newest first";
    byId("filters").oninput = ({ target }) => {
      if (target.id === "beside") this.open(this.opened);
      else if (target.id !== "whole") this.filter();
    };
    byId("clear").onclick = () => this.only({});
    byId("list").onscroll = ({ target }) => {
      if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) this.extend(target.children.length);
    };
    document.onkeydown = (event) => this.step(event);
  }

  fillMenus() {
    const { rows, runs, outcomes } = this.index;
    const different = (values) => [...new Set(values)].filter(Boolean).sort();
    const { filters, orders } = labelChoices(rows);
    Object.assign(this.orders, orders);
    offer("run", runs.entries());
    offer("outcome", Object.entries(outcomes));
    offer("trait", different(rows.flatMap((row) => row.traits)).map((trait) => [trait, `With ${trait}`]));
    offer("label", filters.map(({ name, value }) => [JSON.stringify([name, value]), labelText(name, value)]));
    offer("family", different(rows.map((row) => row.family)).map((family) => [family, family]));
    offer("order", Object.keys(this.orders).map((name) => [name, name]));
    byId("beside").hidden = !rows.some((row) => row.twin);
  }

  only(chosen) {
    for (const name of ["words", ...FILTERS]) byId(name).value = chosen[name] ?? "";
    byId("inside").checked = false;
    return this.filter();
  }

  // Lists what has come in, unless that would move what the reader is looking at, or repeat a search.
  refresh() {
    const isBusy = byId("list").scrollTop > 0 || byId("list").matches(":hover") || byId("inside").checked;
    if (isBusy && this.rows.length > 0) return false;
    this.fillMenus();
    this.filter(true);
    return true;
  }

  async filter(keepOpened = false) {
    const asked = ++this.asked;
    const [run, outcome, trait, labelled, family] = FILTERS.map((name) => byId(name).value);
    const words = byId("words").value.trim().toLowerCase();
    const label = labelled && JSON.parse(labelled);
    const chosen = this.index.rows
      .filter((row) => !run || row.run === Number(run))
      .filter((row) => !outcome || row.outcome === outcome)
      .filter((row) => !trait || row.traits.includes(trait))
      .filter((row) => !family || row.family === family)
      .filter((row) => !label || row.labels.get(label[0]) === label[1]);
    const found = words && byId("inside").checked ? await this.search(chosen, words, asked) : new Set();
    if (asked !== this.asked) return;
    this.rows = chosen.filter((row) => found.has(row) || row.task.toLowerCase().includes(words));
    this.rows.sort(this.orders[byId("order").value]);
    const latest = this.index.rows.length < this.index.live?.seen;
    const all = `${latest ? "the latest " : ""}${counted(this.index.rows.length, "episode")}`;
    byId("count").textContent = `${this.rows.length.toLocaleString("en")} of ${all}`;
    byId("list").replaceChildren();
    byId("list").scrollTop = 0;
    this.extend(0);
    if (!(keepOpened && this.opened) && !this.rows.includes(this.opened)) this.open(this.rows[0]);
  }

  // The rows whose transcript holds `words`. It gives up once a newer filter has been asked for.
  async search(rows, words, asked) {
    const holds = (value) =>
      typeof value === "string" ? value.toLowerCase().includes(words) : Object.values(value ?? {}).some(holds);
    const found = new Set();
    const batches = [...Map.groupBy(rows, batchOf).values()];
    for (const [done, batch] of batches.entries()) {
      if (asked !== this.asked) break;
      byId("count").textContent = `Searching: ${Math.round((100 * done) / batches.length)}%`;
      const episodes = await readTranscripts(this.index, batch);
      for (const [at, row] of batch.entries()) if (holds(episodes[at])) found.add(row);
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
      row.labels.size > 0 && make("span.muted.labels", [...row.labels].filter(([, value]) => value !== null).map((label) => labelText(...label)).join(" · ")),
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
