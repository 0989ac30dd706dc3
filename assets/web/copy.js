// The Copy button beside a person's prompt. Gradio supplies `element`.
element.addEventListener("click", async (event) => {
  if (!event.target.closest("button.copy")) return;
  const text = element.querySelector(".verbatim");
  const status = element.querySelector("[role=status]");
  try {
    await navigator.clipboard.writeText(text.textContent);
    status.textContent = "Copied.";
  } catch {
    // Over plain HTTP, as at a demo, a page has no clipboard but can still copy its selection.
    getSelection().selectAllChildren(text);
    status.textContent = document.execCommand("copy") ? "Copied." : "It is selected: copy it now.";
  }
});
