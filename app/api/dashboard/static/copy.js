// A button that copies an element's text. One listener serves the buttons that a refresh brings too.
"use strict";

for (const button of document.querySelectorAll("button[data-copy]")) button.hidden = false;

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("button[data-copy]")) return;
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard, except on localhost.
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
});
