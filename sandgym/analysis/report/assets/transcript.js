// One episode as blocks: its result, the work that was graded, and each turn.

function rewardChips(rewards) {
  const tone = (value) => (value > 0 ? ".good" : value < 0 ? ".bad" : "");
  return rewards.map(([name, value]) => make(`span.chip${tone(value)}`, `${name} ${signed(value)}`));
}

function namedTexts(pairs) {
  return pairs.length > 0 && make("dl", pairs.map(([name, text]) => [make("dt", name), make("dd", make("pre", text))]));
}

function resultBlock(index, row, episode) {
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

function callBlock(call) {
  return make(
    "div.call",
    make("div.request", requestLine(call)),
    call.output && make("pre.output", call.output),
    call.faults?.length > 0 && make("p.chips", call.faults.map((fault) => make("span.chip.bad", fault))),
    call.retrieved?.length > 0 && make("p.retrieved.muted", `Retrieved: ${call.retrieved.join(" · ")}`),
  );
}

function turnBlock(turn, number) {
  return make(
    "div.turn",
    make("div.line", make("h4", `Turn ${number}`), turn.tokens > 0 && make("span.muted", counted(turn.tokens, "token")),
      make("span.chips", turn.malformed && make("span.chip.bad", "malformed"), rewardChips(turn.rewards))),
    turn.reasoning && fold("Reasoning", () => make("pre.said", turn.reasoning)),
    turn.text && make("pre.said", turn.text),
    [...turn.refused, ...turn.calls].map(callBlock),
    turn.remark && make("pre.remark", turn.remark),
    turn.details.length > 0 && fold("Reward details", () => namedTexts(turn.details)),
  );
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

function taskBlock(id, episode) {
  const listed = (name, values) => values.length > 0 && make("span", make("span.muted", `${name}: `), values.join(" · "));
  return make(
    "div.task",
    make("h3", id),
    episode.statement && make("pre.said", episode.statement),
    make("p.line", listed("Accepted", episode.answers), listed("Evidence", episode.evidence)),
  );
}
