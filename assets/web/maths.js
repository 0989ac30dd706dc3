// Renders the maths that `markup.py` marked, wherever it turns up, and lets a keyboard reach what scrolls.
// The page supplies `katexFiles`. KaTeX is fetched for the first formula, and one that it cannot read keeps its source.

// KaTeX would drop the arguments of a command that it does not trust, such as \href.
function refuse({ command }) {
  throw new Error(`${command} is not shown.`);
}

const OPTIONS = { strict: "ignore", trust: refuse, maxSize: 20 };
let loading;

function load() {
  const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href: katexFiles.css });
  const styled = new Promise((resolve) => (styles.onload = resolve));
  document.head.append(styles);
  return Promise.all([import(new URL(katexFiles.js, location)), styled]);
}

async function renderMaths() {
  if (!document.querySelector(".maths[data-tex]")) return;
  const [{ default: katex }] = await (loading ??= load());
  for (const formula of document.querySelectorAll(".maths[data-tex]")) {
    // A bare per cent sign would start a comment, and hide the rest of its line.
    const tex = formula.dataset.tex.replace(/\\.|%/gs, (found) => (found === "%" ? "\\%" : found));
    delete formula.dataset.tex;
    try {
      formula.innerHTML = katex.renderToString(tex, { ...OPTIONS, displayMode: formula.matches(".display") });
    } catch {
      formula.title = "This could not be shown as maths, so here is its source.";
    }
  }
}

function reachScrolling() {
  for (const box of document.querySelectorAll(".rich, .rich :is(pre, table, .display)")) {
    if (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight + 8) box.tabIndex = 0;
  }
}

let scheduled = 0;
function measureSoon() {
  cancelAnimationFrame(scheduled);
  scheduled = requestAnimationFrame(reachScrolling);
}

new MutationObserver(() => renderMaths().finally(measureSoon)).observe(document.body, { childList: true, subtree: true });
addEventListener("resize", measureSoon);
document.fonts.addEventListener("loadingdone", measureSoon);
renderMaths();
