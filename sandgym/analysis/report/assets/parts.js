// Building blocks. Every text reaches the page through `make`, as a text node and never as markup.
"use strict";

const byId = (id) => document.getElementById(id);

// Control codes and direction overrides could hide or reorder what an agent wrote.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function spelled(text) {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0");
    return character === "\r" ? "\\r" : (code.length > 2 ? "\\u" : "\\x") + code;
  });
}

function spellOut(root) {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) texts.currentNode.data = spelled(texts.currentNode.data);
}

// make("p.muted", "text", child, [children]). A child that is false, null or "" is left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child instanceof Node ? child : spelled(String(child)));
  }
  return element;
}

const option = (value, text) => Object.assign(make("option", text), { value });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const decimal = (value) => (value === null ? "–" : value.toFixed(3).replace("-", "−"));
const signed = (value) => (value > 0 ? "+" : "") + decimal(value);
const runTag = (index, run) => make(`span.run.run-${run % 6}`, index.runs[run]);
const outcomeTag = (index, key) => make(`span.outcome.${key}`, index.outcomes[key]);

// A section whose content is built when it is first opened.
function fold(summary, content, open = false) {
  const details = make("details", make("summary", summary));
  details.open = open;
  if (open) details.append(make("div", content()));
  else details.addEventListener("toggle", () => details.append(make("div", content())), { once: true });
  return details;
}

async function unpack(id) {
  // An element may be missing, or only half there, until the browser has read what follows it.
  while (document.readyState === "loading" && !byId(id)?.nextSibling) {
    await new Promise((resume) => setTimeout(resume, 20));
  }
  const text = byId(id).textContent;
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).text()).split("\n");
}

async function ask(path, query) {
  // From the origin, since the page's own address may hold a login, which `fetch` refuses.
  const reply = await fetch(`${location.origin}${location.pathname}${path}?${new URLSearchParams(query)}`);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

// Rows whose transcripts are cheap to read together have the same batch.
const batchOf = (row) => row.at?.[0] ?? Math.floor(row.id / 50);

async function readTranscripts(index, rows) {
  if (index.live) return ask("transcripts", { reading: index.live.reading, ids: rows.map((row) => row.id) });
  const packs = new Map([...new Set(rows.map(batchOf))].map((pack) => [pack, unpack(`pack-${pack}`)]));
  return Promise.all(rows.map(async ({ at: [pack, line] }) => JSON.parse((await packs.get(pack))[line])));
}

// A unified diff, a colour a line. Within a hunk, "--- x" is a removed line and not a header.
function colouredDiff(text) {
  let inHunk = false;
  const lines = text.replace(/\n$/, "").split("\n").map((line) => {
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      return make("div.file", line.replace(/^diff --git a\/(.*) b\/\1$/, "$1"));
    }
    if (line.startsWith("@@")) {
      inHunk = true;
      return make("div.hunk", line);
    }
    if (!inHunk) return /^(--- |\+\+\+ |index |new file mode 100644$)/.test(line) ? null : make("div.hunk", line);
    return make({ "+": "div.added", "-": "div.removed" }[line[0]] ?? "div", line || " ");
  });
  return make("div.diff.box", lines);
}
