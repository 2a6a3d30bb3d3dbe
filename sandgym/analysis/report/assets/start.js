// Starts the page, and keeps a live one current.

const POLL_MS = 2000;
const FLIPPED = "a task that flipped";

// Takes `rows` into the index. A live server says which of the old ones it no longer lists.
function addRows(index, rows) {
  for (const row of rows) row.labels = new Map(row.labels);
  index.rows = [...index.rows, ...rows].filter((row) => row.id >= (index.live?.oldest[row.run] ?? 0));
  index.rows.sort((x, y) => (x.order > y.order) - (x.order < y.order) || x.id - y.id);
  index.byTask = Map.groupBy(index.rows, (row) => row.task);
  const flipped = new Set(index.compared.flatMap(({ a, b, flipped }) => flipped.flatMap((task) => [`${a} ${task}`, `${b} ${task}`])));
  for (const row of index.rows) {
    row.traits = row.traits.filter((trait) => trait !== FLIPPED);
    if (flipped.has(`${row.run} ${row.task}`)) row.traits.push(FLIPPED);
  }
}

// The outcome bars, the families and the flipped tasks lead to their episodes.
function linkFigures(index, list) {
  const goTo = (shown) => shown.then(() => byId("episodes").scrollIntoView());
  for (const part of document.querySelectorAll(".stack button, .split button")) part.onclick = () => goTo(list.only(part.dataset));
  document.querySelectorAll(".comparison").forEach((section, number) => {
    const { a, flipped, promptDiff } = index.compared[number];
    section.querySelector(".prompts")?.append(colouredDiff(promptDiff));
    section.onclick = ({ target }) => {
      if (!target.dataset.flip) return;
      const task = flipped[target.dataset.flip];
      const rows = list.viewer.ofTask(task, a);
      const differing = rows.find((row) => row.success !== Boolean(list.viewer.partner(row)?.success));
      byId("beside").value = "run";
      goTo(list.only({ words: task }).then(() => rows.length > 0 && list.choose(differing ?? rows[0])));
    };
  });
}

// `markup` is from the template that wrote the page, which escapes every text. Open sections stay open.
function replaceFigures(markup) {
  const folds = () => [...byId("figures").querySelectorAll("section")].flatMap((section, at) =>
    [...section.querySelectorAll("details")].map((fold) => [`${at} ${fold.className}`, fold]));
  const wasOpen = new Map(folds().map(([place, fold]) => [place, fold.open]));
  byId("figures").innerHTML = markup;
  spellOut(byId("figures"));
  for (const [place, fold] of folds()) fold.open = wasOpen.get(place) ?? fold.open;
}

async function follow(index, list) {
  let isListed = true;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, index.live.behind ? 100 : POLL_MS));
    if (document.hidden) continue;
    const { reading, seen, figures } = index.live;
    const update = await ask("update", { reading, seen, figures }).catch((error) => ({ error }));
    byId("live").className = update.error ? "lost" : "";
    byId("live").textContent = spelled(update.error ? `not current: ${update.error.message}` : update.live.behind ? "still reading" : "live");
    if (update.error) continue;
    if (update.live.reading !== reading) {
      history.replaceState(null, "", location.pathname);  // The episodes have other numbers now.
      return location.reload();
    }
    Object.assign(index, { live: update.live, compared: update.compared ?? index.compared });
    if (update.rows.length > 0 || update.figures) {
      addRows(index, update.rows);
      isListed = false;
    }
    if (update.figures) {
      replaceFigures(update.figures);
      linkFigures(index, list);
    }
    isListed ||= list.refresh();
  }
}

async function start() {
  document.querySelectorAll("title, header, section").forEach(spellOut);
  const { rows, ...index } = JSON.parse((await unpack("index"))[0]);
  addRows(Object.assign(index, { rows: [] }), rows);
  const list = new List(index);
  linkFigures(index, list);
  await list.filter();
  window.onhashchange = async () => {
    const linked = index.rows.find((row) => location.hash === `#episode-${row.id}`);
    if (linked) await list.open(linked).then(() => byId("episodes").scrollIntoView());
  };
  window.onhashchange();
  if (index.live) await follow(index, list);
}

start().catch((error) => byId("viewer").append(make("p.notice", `This browser cannot show the episodes: ${error}`)));
