// The second half of a double click would answer the next trial unread, and a trial cannot be undone.
document.addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest("#trial-buttons") && event.stopPropagation(),
  { capture: true },
);
