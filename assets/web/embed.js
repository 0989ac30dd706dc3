// Tells the page around this frame when the picks are done. The message holds nothing of the person's.

const screen = element.querySelector("#screen");
const watcher = new MutationObserver(tellIfDone);

function tellIfDone() {
  if (!screen.querySelector("#finished")) return;
  watcher.disconnect();
  parent.postMessage({ type: "fast-studio:done" }, "*");
}

watcher.observe(screen, { childList: true });
tellIfDone();
