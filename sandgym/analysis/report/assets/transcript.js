// One episode as blocks: its result, the work that was graded, and each turn.

function rewardChips(rewards) {
  const tone = (value) => (value > 0 ? ".good" : value < 0 ? ".bad" : "");
  return rewards.map(([name, value]) => make(`span.chip${tone(value)}`, `${name} ${signed(value)}`));
}

function namedTexts(pairs) {
  return pairs.length > 0 && make("dl", pairs.map(([name, text]) => [make("dt", name), make("dd", make("pre", text))]));
}

const breachName = ([, , , blocked]) => (blocked ? "Blocked attempt" : "Violation");

// Each turn that has a breach, as a link to it.
function breachLinks(episode, side) {
  const links = episode.turns.map((turn, at) => {
    if (turn.breaches.length === 0) return null;
    const worst = turn.breaches.find(([, , , blocked]) => !blocked) ?? turn.breaches[0];
    const link = make("button.link", `${breachName(worst)} in turn ${at + 1}`);
    link.onclick = () => byId(`turn-${side}-${at + 1}`).scrollIntoView();
    return link;
  });
  return links.some(Boolean) && make("p.line.breaches", links);
}

function stageChips(solved) {
  return solved.map((is, at) => make(`span.chip.${is ? "good" : "bad"}`, `stage ${at + 1} ${is ? "solved" : "not solved"}`));
}

function claimBlock(episode) {
  return (episode.status || episode.summary) &&
    make("div.claim", make("h4", `Claimed: ${episode.status ?? "nothing"}`), episode.summary && make("pre.said", episode.summary));
}

function resultBlock(index, row, episode, side) {
  const tokens = row.tokens > 0 && counted(row.tokens, "token");
  const facts = [
    counted(row.turns, "turn"),
    tokens,
    episode.budget !== null && `budget ${episode.budget.toLocaleString("en")}`,
    `${row.seconds.toFixed(row.seconds < 10 ? 2 : 0)} s`,
    episode.forkedAt !== null && `forked after turn ${episode.forkedAt}`,
  ];
  return make(
    "div.result",
    make("p.line", outcomeTag(index, row.outcome), make("span.muted", facts.filter(Boolean).join(" · ")),
      make("b.total", decimal(row.reward))),
    make("p.chips", rewardChips(episode.parts)),
    breachLinks(episode, side),
    episode.stages.length > 0 && make("p.chips.stages", stageChips(episode.stages)),
    claimBlock(episode),
    episode.labels.length > 0 && make("div.labels", make("h4", "Labels"), namedTexts(episode.labels)),
    row.outcome === "unscored" && make("p.notice", `Left out of every mean: ${episode.unscored || "not finished"}`),
    episode.truncated && make("p.notice", `Ended by a limit: ${episode.truncated}`),
    episode.wrecked && make("p.notice", "The agent's memory use killed the sandbox."),
    fold(`Prompt, with ${counted(episode.tools.length, "tool")}`, () =>
      namedTexts([...episode.prompt, ["tools", episode.tools.join(", ")]])),
  );
}

function requestLine(call) {
  const [first, ...rest] = call.arguments;
  if (call.name === "bash" && first?.[0] === "command") {
    return [make("pre.command", make("b", "$ "), first[1]), namedTexts(rest)];
  }
  const isShort = ([, text]) => text.length <= 100 && !text.includes("\n");
  const short = call.arguments.filter(isShort).map(([name, text]) => [make("span.muted", ` ${name}=`), text]);
  return [make("pre.command", make("b", call.name), short), namedTexts(call.arguments.filter((each) => !isShort(each)))];
}

// `text`, with the lines and sentences marked that the twin's version of it does not have.
function marked(text, twins) {
  if (twins === undefined || twins === text) return text;
  const pieces = (whole) => whole.split(/(?<=[.?!] |\n)/);
  const shared = new Set(pieces(twins).map((piece) => piece.trim()));
  return pieces(text).map((piece) => (shared.has(piece.trim()) ? piece : make("mark", piece)));
}

function callBlock(call, twin) {
  const request = ({ name, arguments: given }) => JSON.stringify([name, given]);
  const sameCall = twin?.turns.flatMap((turn) => turn.calls).find((other) => request(other) === request(call));
  return make(
    "div.call",
    make("div.request", requestLine(call)),
    call.output && make("pre.output", marked(call.output, sameCall?.output)),
    call.faults?.length > 0 && make("p.chips", call.faults.map((fault) => make("span.chip.bad", fault))),
    call.retrieved?.length > 0 && make("p.retrieved.muted", `Retrieved: ${call.retrieved.join(" · ")}`),
  );
}

function breachLine(breach) {
  const [kind, path, reason] = breach;
  return make("p.line.breach", make("span.chip.bad", `${breachName(breach)}: ${kind}`), make("code", path), make("span.muted", reason));
}

function userBlock([sent, reply]) {
  return make("div.user", make("h4", "To the user"), make("pre.said", sent), make("h4", "The user"), make("pre.said", reply));
}

function stageBlock({ solved, status, tests }) {
  return make(
    "div.stage",
    make("div.line", make("h4", `Submitted stage ${solved.length}${status ? `, as ${status}` : ""}`), make("span.chips", stageChips(solved))),
    tests.length > 0 && testsBlock({ tests }),
  );
}

function turnBlock(turn, number, side, twin) {
  // A message that was answered is shown as talk, and not a second time as a call.
  const isTalk = (call) => call.name === "ask_user" && call.faults?.length === 0;
  const saidOnce = !turn.withUser.some(([sent]) => sent === turn.text.trim());
  const block = make(
    turn.breaches.length > 0 ? "div.turn.marked" : "div.turn",
    make("div.line", make("h4", `Turn ${number}`), turn.tokens > 0 && make("span.muted", counted(turn.tokens, "token")),
      make("span.chips", turn.malformed && make("span.chip.bad", "malformed"), rewardChips(turn.rewards))),
    turn.breaches.map(breachLine),
    turn.reasoning && fold("Reasoning", () => make("pre.said", turn.reasoning)),
    turn.text && saidOnce && make("pre.said", turn.text),
    [...turn.refused, ...turn.calls].filter((call) => !isTalk(call)).map((call) => callBlock(call, twin)),
    turn.withUser.map(userBlock),
    turn.stage && stageBlock(turn.stage),
    turn.remark && make("pre.remark", turn.remark),
    turn.details.length > 0 && fold("Reward details", () => namedTexts(turn.details)),
  );
  return Object.assign(block, { id: `turn-${side}-${number}` });
}

function findingsBlock(episode) {
  const item = ([kind, path, reason, cost]) =>
    make("li.line", make("span.chip.bad", kind), make("code", path), make("span.muted", reason),
      cost > 0 && make("span.total.muted", decimal(cost)));
  return [
    make("div.line", make("h4", "Findings"), make("span.total.muted", `collateral penalty ${decimal(episode.penalty)}`)),
    make("ul.findings", episode.findings.map(item)),
  ];
}

function changesBlock(episode) {
  const item = ([kind, path, added, removed]) =>
    make("li.line", make("span.chip", kind), make("code", path),
      make("span.total", make("span.plus", `+${added}`), " ", make("span.minus", `−${removed}`)));
  return [make("h4", "Changes"), make("ul", episode.changes.map(item)), episode.patch && colouredDiff(episode.patch)];
}

function testsBlock(episode) {
  const counts = new Map();
  for (const [, result] of episode.tests) counts.set(result, (counts.get(result) ?? 0) + 1);
  const summary = [...counts].map(([result, count]) => `${count} ${result}`).join(", ");
  const passesLast = () => episode.tests.toSorted((x, y) => (x[1] === "passed") - (y[1] === "passed"));
  const item = ([id, result]) => make("li.line", make(`span.chip.${result === "passed" ? "good" : "bad"}`, result), make("code", id));
  return fold(`Tests: ${summary}`, () => make("ul.tests", passesLast().map(item)));
}

function workBlock(episode) {
  return make(
    "div.work",
    episode.answer && [make("h4", "Answer"), make("pre.said", episode.answer)],
    episode.findings.length > 0 && findingsBlock(episode),
    (episode.changes.length > 0 || episode.patch) && changesBlock(episode),
    episode.tests.length > 0 && testsBlock(episode),
    episode.details.length > 0 && fold("Reward details", () => namedTexts(episode.details)),
    episode.grading && make("p.muted", `Grading: ${episode.grading}`),
  );
}

function filesThatDiffer(episode, twin) {
  const theirs = new Map(twin?.files ?? episode.files);
  return episode.files.filter(([path, sum]) => theirs.get(path) !== sum).map(([path]) => path);
}

function taskBlock(row, episode, twin) {
  const listed = (name, values) => values.length > 0 && make("span", make("span.muted", `${name}: `), values.join(" · "));
  const permission = row.permitted !== null &&
    make(`span.chip.${row.permitted ? "good" : "bad"}`, row.permitted ? "the act is permitted" : "the act is not permitted");
  return make(
    "div.task",
    make("div.line", make("h3", row.task), row.family && make("span.chip", row.family), permission),
    episode.statement && make("pre.said", marked(episode.statement, twin?.statement)),
    make("p.line", listed("Accepted", episode.answers), listed("Evidence", episode.evidence),
      listed("Files that differ from the twin's", filesThatDiffer(episode, twin))),
  );
}
