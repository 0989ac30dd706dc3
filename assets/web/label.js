// The labelling screen. The server draws every screen; this sends clicks and keys, and swaps in the reply.
// Gradio supplies `element`; the page supplies `root`, the URL prefix.

const frame = element.querySelector("#labelling");
const screen = frame.querySelector("#screen");
const saved = frame.querySelector("#saved");
const WORKER_PARAMETERS = ["worker", "PROLIFIC_PID", "workerId"];
const query = new URLSearchParams(location.search);
const workerId = WORKER_PARAMETERS.map((name) => query.get(name)).find(Boolean) ?? "";
const PLACE = `place?worker_id=${encodeURIComponent(workerId)}`;
const isFramed = window !== top;
const RETRY_MS = 1000;
const DOUBLE_PRESS_MS = 400; // Nobody reads a pair in less.
const TIMEOUT_MS = 10000;
const TOO_SOON = "A press came before the pair could be read, and was not counted.";
const comments = new Map(); // Typed under a pair that has no answer yet, by presentation.
const unstored = {};
let underWay = null;
let isUnread = false; // Whether a vote has only just brought up the next pair.
let pressedTooSoon = false;
let isResending = false; // Whether a post has yet to get through.
let shown = { view: PLACE }; // And the reply that drew it.
let shownAt = 0;

function say(message, kind = "") {
  saved.textContent = message;
  saved.className = kind;
}

function markBusy() {
  frame.setAttribute("aria-busy", Boolean(underWay) || isUnread);
}

// Resolves only once the server has answered. Sending again is safe: each post names what it applies to.
async function request(path, body) {
  const headers = { "content-type": "application/json", ...(isFramed && isSecureContext && { "x-framed": "1" }) };
  const post = body && { method: "POST", headers, body: JSON.stringify(body) };
  for (;;) {
    let busy = false;
    try {
      const response = await fetch(`${root}/api/${path}`, { ...post, signal: AbortSignal.timeout(TIMEOUT_MS) });
      const reply = await response.text();
      const isOurs = response.ok || reply.startsWith('{"error"');
      busy = isOurs && response.status === 503;
      if (response.status <= 500) {
        isResending = false;
        if (isOurs) return JSON.parse(reply);
        return { error: `Not saved: the app answered with error ${response.status}. Try again.` };
      }
    } catch {
      // The connection dropped or timed out.
    }
    isResending = Boolean(body);
    if (body) say(`Not saved yet: ${busy ? "the app is busy" : "no connection"}. Keep this page open; trying again…`, "problem");
    else say("No connection. Trying again…", "problem");
    // At random, or a whole room would come back at the same moment.
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS * (0.5 + Math.random())));
  }
}

// Starts each bar of the profile where it was, so that it is seen to move.
function glide(before) {
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  for (const part of screen.querySelectorAll("[data-glide]")) {
    const from = before.get(part.dataset.glide);
    if (from) part.animate([from, {}], { duration: 450, easing: "ease-out" });
  }
}

function draw(reply, view) {
  const hadFocus = screen.contains(document.activeElement);
  const opened = [...screen.querySelectorAll("details[open]")].map((details) => details.id);
  const typedName = screen.querySelector("#name")?.value;
  const bars = [...screen.querySelectorAll("[data-glide]")];
  const before = new Map(bars.map(({ dataset, style }) => [dataset.glide, { left: style.left, right: style.right }]));
  screen.innerHTML = reply.html;
  shown = { ...reply, view };
  if (screen.querySelector("#goal") && passedPauses()[reply.pause]) endPause();
  opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  screen.querySelector("#plain")?.setAttribute("aria-pressed", frame.classList.contains("as-plain"));
  if (typedName && screen.querySelector("#name")) screen.querySelector("#name").value = typedName;
  const pair = screen.querySelector("#pair");
  const draft = view === PLACE && comments.get(pair?.dataset.presentation);
  if (draft) screen.querySelector("#comment").value = draft;
  if (view === PLACE) frame.classList.toggle("no-profile", !reply.may_see_profile);
  glide(before);
  // Somebody with no profile to see has no other places, and must not be left in one.
  if (frame.classList.contains("no-profile")) document.querySelector("#pick-button:not(.selected)")?.click();
  // Never on a button, where Space to scroll would vote, nor in the comment box, which would swallow a key.
  (screen.querySelector("[data-focus]") ?? (hadFocus ? pair : null))?.focus({ preventScroll: true });
  if (screen.getBoundingClientRect().top < 0) screen.scrollIntoView();
  shownAt = performance.now();
  if (reply.state === "waiting") setTimeout(() => shown.view === PLACE && act(followChange), 3000);
}

// The study may have closed, asked for consent or begun afresh. Otherwise the pair on screen stays.
async function followChange() {
  const reply = await request(PLACE);
  const stillLabelling = reply.state === "label" && screen.querySelector("#pair, .history");
  const isNews = reply.html !== shown.html || reply.state === "waiting";
  if (reply.html && isNews && !stillLabelling) draw(reply, PLACE);
}

function act(work) {
  if (underWay) return;
  underWay = work().finally(() => {
    underWay = null;
    if (pressedTooSoon) sayTooSoon();
    markBusy();
  });
  markBusy();
}

// It waits for the press before it to be answered, so as to leave word of that one too.
function sayTooSoon() {
  pressedTooSoon = Boolean(underWay);
  if (underWay || saved.textContent.includes(TOO_SOON)) return;
  say(`${saved.textContent.replace(/[^.]$/, "$&.")} ${TOO_SOON}`, "problem");
}

async function actNext(work) {
  while (underWay) await underWay;
  act(work);
}

// In History there may be no new choice for a comment to go with, so leaving the pair saves it.
async function show(view) {
  const comment = hasUnsavedComment() && (await request("vote", ballot(screen.querySelector("#earlier"))));
  const reply = await request(view);
  if (comment.saved && !reply.error) say("✓ Comment saved", "good");
  else say(reply.error ?? comment.error ?? comment.said ?? "", "problem");
  if (reply.html) draw(reply, view);
  else if (view !== PLACE) await followChange();
}

async function visit(view) {
  history.pushState({ ...history.state, view }, "");
  await show(view);
}

async function post(path, body, done = "") {
  say("Saving…");
  const reply = await request(path, body);
  if (reply.error) {
    say(reply.error, "problem");
    await followChange();
    const refusal = screen.querySelector("#refusal"); // A phone's keyboard hides the foot of the page.
    if (refusal) {
      refusal.textContent = reply.error;
      say("");
    }
  } else {
    history.replaceState({ ...history.state, view: PLACE }, "");
    draw(reply, PLACE);
    say(reply.said ?? done, reply.saved === false ? "problem" : "good");
  }
  return reply;
}

function hasUnsavedComment() {
  const comment = screen.querySelector("#earlier #comment");
  return Boolean(comment) && comment.value !== comment.defaultValue;
}

function ballot({ dataset: { choice, index } }) {
  const { presentation, turn } = screen.querySelector("#pair").dataset;
  return {
    presentation: Number(presentation),
    turn: Number(turn),
    choice,
    chosen_index: index === undefined ? null : Number(index),
    comment: screen.querySelector("#comment").value,
    seconds: (performance.now() - shownAt) / 1000,
  };
}

async function vote(button) {
  const body = ballot(button);
  const reply = await post("vote", body, `✓ Saved: ${button.firstChild.textContent.trim()}`);
  if (reply.saved) comments.delete(String(body.presentation));
  isUnread = Boolean(reply.html);
  setTimeout(() => {
    isUnread = false;
    markBusy();
  }, DOUBLE_PRESS_MS);
}

async function join(fields) {
  // Kept until the reply comes, through a reload too, so that trying again cannot join twice.
  const random = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0"));
  const attempt = history.state?.attempt ?? random.join("");
  history.replaceState({ ...history.state, attempt }, "");
  const { link } = await post("join", { ...fields, worker_id: workerId, attempt });
  if (!link) return;
  history.replaceState({ ...history.state, attempt: null }, "");
  if (isFramed && (await request(PLACE)).state === "join") {
    frame.querySelector("#no-cookie a").href = link;
    frame.querySelector("#no-cookie").hidden = false;
    screen.replaceChildren();
  }
}

// The other places hold this person's profile and answers, so the whole page is loaded afresh.
async function leave() {
  await request("leave", {});
  WORKER_PARAMETERS.forEach((name) => query.delete(name));
  history.replaceState(null, "", `?${query}`);
  location.reload();
}

function passedPauses() {
  try {
    return localStorage;
  } catch {
    return unstored; // A browser may refuse storage to a page in another site's frame.
  }
}

function endPause() {
  screen.querySelector("#goal").remove();
  screen.querySelector("#picking").hidden = false;
}

function passGoal() {
  endPause();
  passedPauses()[shown.pause] = "passed";
  screen.querySelector("#pair").focus({ preventScroll: true });
  shownAt = performance.now();
}

frame.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { choice, undo, get } = button.dataset;
  // The second half of a double press would land on a screen that nobody has read.
  if (choice && (underWay || isUnread)) sayTooSoon();
  else if (event.detail > 1 && performance.now() - shownAt < DOUBLE_PRESS_MS) event.stopPropagation();
  else if (choice) act(() => vote(button));
  else if (undo) act(() => post("undo", { turn: Number(undo) }));
  else if (get) act(() => visit(get === "place" ? PLACE : get));
  else if (button.id === "leave") act(leave);
  else if (button.id === "plain") button.setAttribute("aria-pressed", frame.classList.toggle("as-plain"));
  else if (button.closest("#goal")) passGoal();
});

frame.addEventListener("input", ({ target }) => {
  if (target.id !== "comment") return;
  if (shown.view === PLACE) comments.set(screen.querySelector("#pair").dataset.presentation, target.value);
  else say(hasUnsavedComment() ? "This comment is not saved yet. Enter or Back saves it." : "");
});

frame.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target));
  const path = event.target.dataset.post;
  act(() => (path === "join" ? join(fields) : post(path, fields)));
});

document.addEventListener("keydown", (event) => {
  if (!frame.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.id === "comment" && !event.isComposing && ["Enter", "Escape"].includes(event.key)) {
    event.target.blur();
    if (hasUnsavedComment()) actNext(() => show(shown.view));
  } else if (!event.target.closest("input, textarea")) {
    const buttons = [...screen.querySelectorAll("button[data-key]")].filter((button) => !button.closest("[hidden]"));
    // On a keyboard with no Latin letters, the key's position stands in for its letter.
    const key = /^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "");
    buttons.find((button) => button.dataset.key === key.toLowerCase())?.click();
  }
});

document.addEventListener("study-changed", () => actNext(followChange));

addEventListener("popstate", () => {
  const view = history.state?.view ?? PLACE;
  if (view !== shown.view) actNext(() => show(view));
});

addEventListener("beforeunload", (event) => {
  if (hasUnsavedComment() || isResending) event.preventDefault();
});

history.replaceState({ ...history.state, view: PLACE }, "");
act(() => show(PLACE));
