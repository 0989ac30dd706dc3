// Keeps the line under the title current: which model is in use, and what is running behind the page.
// Gradio supplies `element`; the page supplies `root`, the URL prefix.

async function poll() {
  let busy = true;
  try {
    const status = await (await fetch(`${root}/api/status`)).json();
    element.querySelector(".status").innerHTML = status.html;
    busy = status.busy;
  } catch {
    // The app is restarting. The labelling screen says so if it matters.
  }
  setTimeout(poll, busy ? 1500 : 5000);
}
poll();
