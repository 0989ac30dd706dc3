// The labelling screen. The server draws every screen; this sends clicks and keys, and swaps in the reply.
// Gradio supplies `element`; the page supplies `root`, the URL prefix.

const frame = element.querySelector("#labelling");
const screen = frame.querySelector("#screen");
const saved = frame.querySelector("#saved");
const query = new URLSearchParams(location.search);
const workerId = ["worker", "PROLIFIC_PID", "workerId"].map((name) => query.get(name)).find(Boolean) ?? "";
const RETRY_MS = 1000;
const DOUBLE_CLICK_MS = 300;
const TIMEOUT_MS = 10000;
let busy = false;
let shownAt = 0;

function say(message, kind = "") {
  saved.textContent = message;
  saved.className = kind;
}

// Resolves only once the server has answered. Sending again is safe: a vote names its pair and its turn.
async function request(path, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  for (;;) {
    try {
      const response = await fetch(`${root}/api/${path}`, { ...post, signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (response.status <= 500) {
        const reply = await response.text();
        if (response.ok || reply.startsWith('{"error"')) return JSON.parse(reply);
        return { error: `Not saved: the app answered with error ${response.status}. Try again.` };
      }
    } catch {
      // The connection dropped or timed out.
    }
    if (path === "join") return { error: "The app did not answer. Try again." };
    say(body ? "Not saved yet: no connection. Keep this page open; trying again…" : "No connection. Trying again…", "problem");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function draw(html) {
  const focused = screen.contains(document.activeElement) && document.activeElement;
  const opened = [...screen.querySelectorAll("details[open]")].map((details) => details.id);
  screen.innerHTML = html;
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  screen.querySelector("#plain")?.setAttribute("aria-pressed", frame.classList.contains("as-plain"));
  screen.querySelectorAll(".rich pre, .rich table").forEach((scrollable) => (scrollable.tabIndex = 0));
  // Focus stays on the same button, but never in the comment box, where it would swallow the next key.
  const again = focused?.tagName === "BUTTON" && focused.id && document.getElementById(focused.id);
  const target = again || screen.querySelector("[data-focus]") || (focused && screen.querySelector("#pair"));
  if (target?.id === "pair") target.tabIndex = -1;
  if (target) target.focus({ preventScroll: true });
  if (screen.getBoundingClientRect().top < 0) screen.scrollIntoView();
  shownAt = performance.now();
  if (screen.querySelector("[data-waiting]")) setTimeout(() => act("place"), 3000);
}

// A refusal may mean that the study closed, wants consent or began afresh. Otherwise the pair and comment stay.
async function followChange() {
  const { html } = await request("place");
  if (html && !html.includes('<div id="pair"')) draw(html);
}

// One request at a time: a second press before the next pair shows cannot have been meant for it.
async function act(path, body, done = "") {
  if (busy) return;
  busy = true;
  frame.setAttribute("aria-busy", "true");
  if (body) say("Saving…");
  try {
    const reply = await request(path === "place" ? `place?worker_id=${encodeURIComponent(workerId)}` : path, body);
    if (reply.error) {
      say(reply.error, "problem");
      if (path !== "join" && body) await followChange();
    } else {
      draw(reply.html);
      if (reply.saved === false) say("Not saved: that pair was already answered in another tab.", "problem");
      else say(done, "good");
    }
  } finally {
    busy = false;
    frame.setAttribute("aria-busy", "false");
  }
}

function vote(button) {
  const { showing, turn } = screen.querySelector("#pair").dataset;
  const { choice, index } = button.dataset;
  const body = {
    showing: Number(showing),
    turn: Number(turn),
    choice,
    chosen_index: index === undefined ? null : Number(index),
    comment: screen.querySelector("#comment").value,
    seconds: (performance.now() - shownAt) / 1000,
  };
  act("vote", body, `✓ Saved: ${button.firstChild.textContent.trim()}`);
}

frame.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  // The second half of a double click would land on a pair that nobody has read.
  if (event.detail > 1 && performance.now() - shownAt < DOUBLE_CLICK_MS) return;
  if (button.dataset.choice) vote(button);
  else if (button.dataset.undo) act("undo", { turn: Number(button.dataset.undo) }, "✓ Undone");
  else if (button.dataset.get) act(button.dataset.get);
  else if (button.id === "plain") button.setAttribute("aria-pressed", frame.classList.toggle("as-plain"));
});

frame.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = new FormData(event.target);
  act(event.target.dataset.post, { name: form.get("name"), consent: form.has("consent"), worker_id: workerId });
});

document.addEventListener("keydown", (event) => {
  if (!frame.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.id === "comment" && !event.isComposing && ["Enter", "Escape"].includes(event.key)) {
    event.target.blur();
  } else if (!event.target.closest("input, textarea")) {
    const buttons = [...screen.querySelectorAll("button[data-key]")];
    // On a keyboard with no Latin letters, the key's position stands in for its letter.
    const key = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
    buttons.find((button) => button.dataset.key === key.toLowerCase())?.click();
  }
});

window.addEventListener("beforeunload", (event) => {
  if (busy && saved.className === "problem") event.preventDefault();
});

act("place");
